#include "probe/variants.h"

#include "base/text.h"
#include "probe/body.h"
#include "probe/linkage.h"

#define MOST_HELPERS 8
#define REGISTERS 64

struct chooser {
    struct binary *binary;
    entry_points *variants;
    address_list functions; /* itself, and those that it calls */
    bool uses_vdso;
};

bool variants_include(const entry_points *entries, uint64_t address)
{
    array_each (entry, entries) {
        if (entry->is_variant && entry->address == address)
            return true;
    }
    return false;
}

static bool is_name_in_vdso(const struct binary *binary, uint64_t address)
{
    AUTO_BUFFER struct buffer text = {0};

    return binary_read(binary, (struct address_range){address, address + strlen("__kernel_")},
                       &text) &&
           (memcmp(text.bytes, "__vdso_", strlen("__vdso_")) == 0 ||
            memcmp(text.bytes, "__kernel_", text.size) == 0);
}

/* `address` is a number that the chooser makes, or that of a slot which it reads. */
static void consider(struct chooser *chooser, uint64_t address)
{
    struct binary *binary = chooser->binary;

    address = linkage_follow(binary, address).address ?: address;
    chooser->uses_vdso |= is_name_in_vdso(binary, address);
    if (address && binary_bounds(binary, address).start == address &&
        !linkage_is_stub(binary, address) && !variants_include(chooser->variants, address))
        array_push(chooser->variants,
                   (struct entry_point){address, binary_function_at(binary, address), true});
}

/* On arm64 one instruction gives a register the page, and another adds the rest. */
static void read_function(struct chooser *chooser, uint64_t address)
{
    AUTO_BODY struct body body = body_read(chooser->binary, address);
    uint64_t pages[REGISTERS] = {0}, with_page = 0;

    array_each (at, &body.code) {
        const struct operand *from = &at->moves[0].from;

        with_page |= at->is_page ? at->written : 0;
        if (at->is_page && at->written)
            pages[__builtin_ctzll(at->written)] = at->constant;
        else if (at->constant || (at->pointer && at->flow == FLOW_NEXT))
            consider(chooser, at->constant ?: at->pointer);
        else if (at->move_count && from->base != NO_REGISTER &&
                 (with_page >> from->base % REGISTERS & 1))
            consider(chooser, pages[from->base % REGISTERS] + from->offset);
        if ((at->flow == FLOW_CALL || instruction_jumps(at)) && at->target &&
            !body_has(&body, at->target))
            array_push(&chooser->functions, at->target);
    }
}

static int add_variants(struct binary *binary, uint64_t address, entry_points *variants)
{
    struct chooser chooser = {binary, .variants = variants};
    size_t before = variants->count;

    array_push(&chooser.functions, address);
    /* Without optimization, the choice may be left to a helper. */
    for (size_t i = 0; i < MIN(chooser.functions.count, MOST_HELPERS) && variants->count == before;
         i++)
        read_function(&chooser, chooser.functions.items[i]);
    array_free(&chooser.functions);
    if (chooser.uses_vdso)
        return fail("it runs in the vDSO, where the kernel sets no probe; probe a caller");
    if (variants->count == before)
        return fail("it only chooses among variants when the program starts, and its code does not "
                    "name them; probe the variant");
    return 0;
}

int variants_expand(struct binary *binary, entry_points *entries)
{
    AUTO_ARRAY entry_points given = *entries;
    int result = 0;

    *entries = (entry_points){0};
    array_each (entry, &given) {
        if (entry->function && entry->function->is_chooser)
            result = result ?: add_variants(binary, entry->address, entries);
    }
    array_each (entry, &given) {
        if (!(entry->function && entry->function->is_chooser) &&
            !variants_include(entries, entry->address))
            array_push(entries, *entry);
    }
    return result;
}

static bool is_among(const entry_points *entries, const struct function *function)
{
    array_each (entry, entries) {
        if (entry->address == function->address)
            return true;
    }
    return false;
}

static bool has_any_of(struct binary *binary, const struct function *chooser,
                       const entry_points *variants)
{
    AUTO_ARRAY entry_points its = {0};

    add_variants(binary, chooser->address, &its);
    array_each (variant, &its) {
        if (variants_include(variants, variant->address))
            return true;
    }
    return false;
}

const struct function *variants_find_sharer(struct binary *binary, const entry_points *own,
                                            const entry_points *variants)
{
    if (!variants->count || !variants->items[0].is_variant)
        return NULL;
    array_each (function, &binary->functions) {
        if (function->is_chooser && !is_among(own, function) &&
            has_any_of(binary, function, variants))
            return function;
    }
    return NULL;
}
