#include "probe/go.h"

#include <stdio.h>

#include "base/text.h"

#define WORD 8U
#define FIRST_STACK_ARGUMENT 8 /* from the stack pointer: past the room for a return address */
#define STACK_TOP_OFFSET 8     /* of `stack.hi` in the runtime's struct g */

/* What the values so far have used up. */
struct go_call {
    int integers, floats;
};

/* The scalars of one value, each in a register of its own. */
struct assignment {
    struct go_call call;
    struct variable *variable;
    bool fits;
};

bool go_uses_registers(const struct binary *binary, const struct function *function)
{
    const struct function *end = binary->functions.items + binary->functions.count;

    /* Only the symbol table has this ending, and Go's own table names the function too. */
    while (function > binary->functions.items && function[-1].address == function->address)
        function--;
    for (const struct function *alias = function;
         alias < end && alias->address == function->address; alias++) {
        if (ends_with(alias->name, ".abi0"))
            return false;
    }
    return binary->has_go_registers;
}

/* NOLINTNEXTLINE(misc-no-recursion): types nest, and `depth` bounds it */
static void assign(struct assignment *to, const struct hp_type *given, size_t offset, int depth)
{
    const struct hp_type_info *type = hp_type_describe(given);

    if (depth > DEEPEST_TYPE) {
        to->fits = false;
    } else if (type->kind == HP_TYPE_STRUCT) {
        array_each (member, type_own_members(given))
            assign(to, member->type, offset + member->bit_offset / 8, depth + 1);
    } else if (type->kind == HP_TYPE_ARRAY) {
        struct assignment before = *to;

        assign(to, type->target, offset, depth + 1);
        if (!type->size)
            to->call = before.call, to->fits = before.fits;
        to->fits &= type->size <= hp_type_describe(type->target)->size;
    } else {
        int scalars =
            type->kind == HP_TYPE_FLOAT && starts_with(type->name ?: "", "complex") ? 2 : 1;
        int base = type->kind == HP_TYPE_FLOAT ? NO_REGISTER : abi_go_register(to->call.integers++);

        to->call.floats += type->kind == HP_TYPE_FLOAT ? scalars : 0;
        to->fits &= type->kind == HP_TYPE_FLOAT ? to->call.floats <= ABI_GO_FLOAT_REGISTERS
                                                : base != NO_REGISTER;
        variable_add_piece(to->variable, (struct piece){offset, type->size, {.base = base}});
    }
}

/* A value goes wholly in registers or wholly on the stack. False for the stack. */
static bool put_in_registers(struct variable *variable, struct go_call *call)
{
    struct assignment assignment = {*call, variable, .fits = true};

    variable->piece_count = 0;
    assign(&assignment, variable->type, 0, 0);
    if (assignment.fits)
        *call = assignment.call;
    return assignment.fits;
}

/* The register that holds the integer at that offset in the value; else a negative number. */
static int register_at(const struct variable *variable, unsigned offset)
{
    if (!variable->piece_count)
        return variable->absence || offset || variable->place.loads ? NO_REGISTER
                                                                    : variable->place.base;
    for (int i = 0; i < variable->piece_count; i++) {
        if (variable->pieces[i].offset == offset && !variable->pieces[i].place.loads)
            return variable->pieces[i].place.base;
    }
    return NO_REGISTER;
}

static bool agree(const struct variable *assigned, const struct variable *located)
{
    for (int i = 0; i < MAX(assigned->piece_count, 1); i++) {
        unsigned offset = assigned->piece_count ? assigned->pieces[i].offset : 0;

        if (register_at(located, offset) >= 0)
            return register_at(located, offset) == register_at(assigned, offset);
    }
    return false;
}

void go_add_parameter(variable_list *variables, const struct variable *located, bool uses_registers)
{
    struct variable assigned = *located;

    for (int first = 0; uses_registers && abi_go_register(first) != NO_REGISTER; first++) {
        if (put_in_registers(&assigned, &(struct go_call){.integers = first}) &&
            agree(&assigned, located)) {
            array_push(variables, assigned);
            return;
        }
    }
    array_push(variables, *located);
}

/* One without a name is called ~rN or ~bN, and may be listed out of turn. */
static const struct variable *result_at(const variable_list *results, size_t index)
{
    size_t named_before = index;

    array_each (result, results) {
        size_t own = *result->name == '~' ? strtoul(result->name + 2, NULL, 10) : SIZE_MAX;

        if (own == index)
            return result;
        named_before -= own < index;
    }
    array_each (result, results) {
        if (*result->name != '~' && named_before-- == 0)
            return result;
    }
    return &results->items[index];
}

void go_add_results(variable_list *variables, const variable_list *located, bool uses_registers)
{
    struct go_call call = {0};

    for (size_t i = 0; i < located->count; i++) {
        const struct variable *listed = result_at(located, i);
        struct variable result = *listed;

        if (!uses_registers || !put_in_registers(&result, &call))
            result = *listed;
        if (*result.name != '~')
            array_push(variables, result);
        snprintf(result.name, sizeof(result.name), "retval%zu", i + 1);
        array_push(variables, result);
        snprintf(result.name, sizeof(result.name), "retval");
        if (i == 0)
            array_push(variables, result);
    }
}

static struct place on_stack(size_t offset)
{
    return (struct place){ABI_STACK_REGISTER, .loads = 1,
                          .offsets = {FIRST_STACK_ARGUMENT + (int64_t)offset}};
}

void go_add_words(variable_list *variables, bool uses_registers)
{
    for (int i = 0; i < ABI_ARGUMENTS; i++) {
        struct place place = {.base = abi_go_register(i)};
        char name[16];

        snprintf(name, sizeof(name), "arg%d", i + 1);
        variable_add(variables, name, uses_registers ? place : on_stack((size_t)i * WORD))
            ->is_signed = true;
    }
}

void go_add_goroutine(struct call_key *key)
{
    key->has_goroutine = true;
    key->goroutine = (struct place){.base = ABI_GOROUTINE_REGISTER};
    key->stack_top =
        (struct place){ABI_GOROUTINE_REGISTER, .loads = 1, .offsets = {STACK_TOP_OFFSET}};
}
