#include "probe/go.h"

#include <stdio.h>

#include "base/text.h"

#define WORD 8U
#define FIRST_STACK_ARGUMENT 8 /* from the stack pointer: past the room for a return address */
#define STACK_TOP_OFFSET 8     /* of `stack.hi` in the runtime's struct g */
#define DEEPEST_NESTING 32

/* What the values so far have used up. */
struct go_call {
    int integers, floats;
    size_t stack;
};

/* The scalars of one value, each in a register of its own. */
struct assignment {
    struct go_call call;
    struct variable *variable;
    size_t alignment;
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
static void assign(struct assignment *to, struct type_ref ref, size_t offset, int depth)
{
    struct c_type type = type_describe(ref);

    if (depth > DEEPEST_NESTING) {
        to->fits = false;
    } else if (type.kind == C_STRUCT) {
        AUTO_ARRAY c_members members = type_members(&type);

        array_each (member, &members)
            assign(to, member->type, offset + member->bit_offset / 8, depth + 1);
    } else if (type.kind == C_ARRAY) {
        struct assignment before = *to;

        assign(to, type.target, offset, depth + 1);
        if (!type.size)
            to->call = before.call, to->fits = before.fits;
        to->fits &= type.size <= type_describe(type.target).size;
    } else {
        int scalars = type.kind == C_FLOAT && starts_with(type.name ?: "", "complex") ? 2 : 1;
        int base = type.kind == C_FLOAT ? NO_REGISTER : abi_go_register(to->call.integers++);

        to->call.floats += type.kind == C_FLOAT ? scalars : 0;
        to->fits &=
            type.kind == C_FLOAT ? to->call.floats <= ABI_GO_FLOAT_REGISTERS : base != NO_REGISTER;
        to->alignment = MAX(to->alignment, type.size / scalars);
        variable_add_piece(to->variable, (struct piece){offset, type.size, {.base = base}});
    }
}

static struct place on_stack(size_t offset)
{
    return (struct place){ABI_STACK_REGISTER, .loads = 1,
                          .offsets = {FIRST_STACK_ARGUMENT + (int64_t)offset}};
}

/* A value goes wholly in registers or wholly on the stack. */
static void add_value(variable_list *variables, struct go_call *call, const struct c_member *value,
                      bool uses_registers)
{
    struct variable *variable = variable_add(variables, value->name, (struct place){0});
    size_t size = type_describe(value->type).size;
    struct assignment assignment = {*call, variable, .alignment = 1,
                                    .fits = uses_registers && size};

    variable->type = value->type;
    assign(&assignment, value->type, 0, 0);
    if (assignment.fits) {
        *call = assignment.call;
        return;
    }
    call->stack = ALIGN_UP(call->stack, assignment.alignment);
    variable->piece_count = 0;
    variable->place = on_stack(call->stack);
    call->stack += size;
}

void go_add_values(variable_list *variables, const c_members *parameters, const c_members *results,
                   bool uses_registers)
{
    AUTO_ARRAY variable_list gone = {0};
    struct go_call call = {0};

    array_each (parameter, parameters)
        add_value(results ? &gone : variables, &call, parameter, uses_registers);
    if (!results || !results->count)
        return;
    call = (struct go_call){.stack = ALIGN_UP(call.stack, WORD)};

    struct go_call first = call;
    add_value(variables, &first, &(struct c_member){.name = "retval", results->items[0].type},
              uses_registers);
    for (size_t i = 0; i < results->count; i++) {
        struct c_member result = results->items[i];
        char name[32];

        snprintf(name, sizeof(name), "retval%zu", i + 1);
        if (*result.name == '~')
            result.name = name;
        add_value(variables, &call, &result, uses_registers);
    }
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
