#include "probe/call.h"

#include <stdio.h>

/* No architecture passes anything larger in registers. */
#define LARGEST_IN_REGISTERS 64
/* Debugging information that loops stops here. */
#define DEEPEST_NESTING 32

/* NOLINTNEXTLINE(misc-no-recursion): types nest, and `depth` bounds it */
static void survey(struct abi_value *value, struct type_ref ref, size_t offset, int depth)
{
    struct c_type type =
        depth < DEEPEST_NESTING ? type_describe(ref) : (struct c_type){.kind = C_VOID};

    if (type.kind == C_STRUCT) {
        AUTO_ARRAY c_members members = type_members(&type);

        array_each (member, &members)
            survey(value, member->type, offset + member->bit_offset / 8, depth + 1);
    } else if (type.kind == C_ARRAY) {
        size_t stride = type_describe(type.target).size;

        for (size_t at = 0; stride && at < MIN(type.size, LARGEST_IN_REGISTERS); at += stride)
            survey(value, type.target, offset + at, depth + 1);
    } else {
        value->widest_scalar = MAX(value->widest_scalar, type.size);
        if (type.kind == C_FLOAT)
            value->widest_float = MAX(value->widest_float, type.size);
        else if (offset < 16)
            value->word_has_integer[offset / 8] = true;
        value->word_has_integer[1] |= type.kind != C_FLOAT && type.size > 8;
    }
}

static struct abi_value classify(struct type_ref type)
{
    struct abi_value value = {.size = type_describe(type).size};

    survey(&value, type, 0, 0);
    return value;
}

void call_add_parameters(variable_list *variables, const c_members *parameters,
                         struct type_ref result)
{
    struct abi_value returned = classify(result);
    struct abi_call call = abi_call_returning(&returned);

    array_each (parameter, parameters) {
        struct abi_value value = classify(parameter->type);
        struct abi_place passed = abi_place_next(&call, &value);
        struct place place = {.base = passed.registers[0]};

        if (passed.on_stack)
            place =
                (struct place){ABI_STACK_REGISTER, .loads = 1, .offsets = {passed.stack_offset}};
        place.loads += passed.by_reference;

        struct variable *variable = variable_add(variables, parameter->name, place);
        variable->type = parameter->type;
        for (unsigned i = 0; i < 2 && value.size > 8 && !place.loads; i++)
            variable_add_piece(variable, (struct piece){i * 8, 8, {.base = passed.registers[i]}});
    }
}

void call_add_result(variable_list *variables, struct type_ref result)
{
    struct c_type type = type_describe(result);

    if (result.reader && type.kind == C_VOID)
        return;

    struct variable *variable =
        variable_add(variables, "retval", (struct place){.base = ABI_RESULT_REGISTER});
    variable->type = result;
    variable->is_signed = true;
    if (type.kind == C_STRUCT || type.kind == C_FLOAT)
        variable->absence = "is a struct or a floating-point number, which a probe cannot read "
                            "at the return";
}

void call_add_registers(variable_list *variables, bool is_signed)
{
    for (int i = 0; i < ABI_ARGUMENTS; i++) {
        char name[16];

        snprintf(name, sizeof(name), "arg%d", i + 1);
        variable_add(variables, name, (struct place){.base = abi_argument_register(i)})->is_signed =
            is_signed;
    }
}
