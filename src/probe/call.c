#include "probe/call.h"

#include <stdio.h>

/* No architecture passes anything larger in registers. */
#define LARGEST_IN_REGISTERS 64
#define MOST_SCALARS 4096 /* ends the survey of debugging information that loops */

/* NOLINTNEXTLINE(misc-no-recursion): types nest, and `budget` bounds it */
static void survey(struct abi_value *value, const struct hp_type *type, size_t offset, int *budget)
{
    const struct hp_type_info *info = hp_type_describe(type);

    if (--*budget < 0)
        return;
    if (info->kind == HP_TYPE_STRUCT) {
        array_each (member, type_own_members(type))
            survey(value, member->type, offset + member->bit_offset / 8, budget);
    } else if (info->kind == HP_TYPE_ARRAY) {
        size_t stride = hp_type_describe(info->target)->size;

        for (size_t at = 0; stride && at < MIN(info->size, LARGEST_IN_REGISTERS); at += stride)
            survey(value, info->target, offset + at, budget);
    } else {
        bool is_float = info->kind == HP_TYPE_FLOAT;
        size_t width = info->kind == HP_TYPE_MEMBER_POINTER ? sizeof(void *) : info->size;

        value->widest_scalar = MAX(value->widest_scalar, width);
        if (is_float)
            value->widest_float = MAX(value->widest_float, width);
        else if (offset < 16)
            value->word_has_integer[offset / 8] = true;
        value->word_has_integer[1] |= !is_float && info->size > 8;
    }
}

static struct abi_value classify(const struct hp_type *type)
{
    struct abi_value value = {.size = hp_type_describe(type)->size};

    survey(&value, type, 0, &(int){MOST_SCALARS});
    return value;
}

void call_add_parameters(variable_list *variables, const struct hp_members *parameters,
                         const struct hp_type *result)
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

void call_add_result(variable_list *variables, const struct hp_type *result)
{
    int kind = hp_type_describe(result)->kind;

    if (kind == HP_TYPE_VOID)
        return;

    struct variable *variable =
        variable_add(variables, "retval", (struct place){.base = ABI_RESULT_REGISTER});
    variable->type = result;
    variable->is_signed = true;
    if (kind == HP_TYPE_STRUCT || kind == HP_TYPE_FLOAT)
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
