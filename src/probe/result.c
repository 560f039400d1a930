#include "probe/result.h"

#include "probe/body.h"

#define MOST_CALLERS 64
#define MOST_TAIL_CALLS 2 /* in a row */
#define LONGEST_PATH 64   /* instructions */
#define RESULT (1ULL << ABI_RESULT_REGISTER)

/* Some of these may be bytes that only look like a call. */
static address_list find_calls(const struct binary *binary, uint64_t entry)
{
    address_list calls = {0};

    array_each (segment, &binary->code_segments) {
        AUTO_SECTION struct section code =
            section_read_range(&binary->file, segment->p_offset, segment->p_filesz);
        for (size_t at = 0; at < code.size && calls.count < MOST_CALLERS;
             at += ABI_INSTRUCTION_SIZE ?: 1) {
            if (instruction_seems_to_reach((uint8_t *)code.bytes + at, code.size - at,
                                           segment->p_vaddr + at, entry))
                array_push(&calls, segment->p_vaddr + at);
        }
    }
    return calls;
}

/* Follows every way on from the instruction, until the register has another value. */
static bool reads_result(const instruction_list *code, const struct instruction *call)
{
    AUTO_ARRAY ARRAY(const struct instruction *) paths = {0};

    array_push(&paths, call + 1);
    for (size_t i = 0; i < MIN(paths.count, LONGEST_PATH); i++) {
        const struct instruction *at = paths.items[i];

        if (!at || at == code->items + code->count)
            continue;
        if (at->read & RESULT)
            return true;
        if (at->written & RESULT)
            continue;
        if (instruction_jumps(at))
            array_push(&paths, instructions_find(code, at->target));
        if (at->flow <= FLOW_PADDING || at->flow == FLOW_BRANCH)
            array_push(&paths, at + 1);
    }
    return false;
}

static bool is_declared_with_result(struct binary *binary, uint64_t entry)
{
    Dwarf_Die function;

    return debug_info_function(binary_debug_info(binary), entry, &function) &&
           hp_type_describe(dwarf_type_of(binary->types, &function))->kind != HP_TYPE_VOID;
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static bool is_needed(struct binary *binary, uint64_t entry, int depth)
{
    AUTO_ARRAY address_list calls = find_calls(binary, entry);
    bool is_called = false;

    array_each (address, &calls) {
        AUTO_ARRAY instruction_list code = {0};
        struct address_range caller = binary_bounds(binary, *address);

        instructions_decode(binary, caller, &code);

        const struct instruction *call = instructions_find(&code, *address);
        if (call && call->flow == FLOW_CALL && reads_result(&code, call))
            return true;
        if (call && call->flow == FLOW_JUMP && depth < MOST_TAIL_CALLS &&
            is_declared_with_result(binary, caller.start) &&
            is_needed(binary, caller.start, depth + 1))
            return true;
        is_called |= call != NULL;
    }
    return !is_called;
}

bool result_is_needed(struct binary *binary, uint64_t entry)
{
    return instructions_prepare() == 0 && is_needed(binary, entry, 0);
}
