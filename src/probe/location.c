#include "probe/location.h"

#include <dwarf.h>

#include "probe/dwarf.h"

/* One piece of a location, or all of it. */
struct part {
    const Dwarf_Op *steps;
    size_t count;
    unsigned offset, size;
    bool is_listed; /* it is given for this very address, and not for the function as a whole */
};

static const Dwarf_Op *steps_at_entry(const struct locator *locator, Dwarf_Attribute *attribute,
                                      size_t *count)
{
    Dwarf_Op *steps;

    /* Go writes an older form, which libdw refuses. For a short expression the bytes are the same.
     */
    if (attribute && attribute->form == DW_FORM_block1 && *attribute->valp <= INT8_MAX)
        attribute->form = DW_FORM_exprloc;
    return dwarf_getlocation_addr(attribute, locator->entry - locator->bias, &steps, count, 1) ==
                       1 &&
                   *count
               ? steps
               : NULL;
}

static int register_of(const Dwarf_Op *step)
{
    if (step->atom >= DW_OP_reg0 && step->atom <= DW_OP_reg31)
        return step->atom - DW_OP_reg0;
    return step->atom == DW_OP_regx ? (int)step->number : NO_REGISTER;
}

static bool constant_of(const Dwarf_Op *step, int64_t *constant)
{
    bool is_literal = step->atom >= DW_OP_lit0 && step->atom <= DW_OP_lit31;

    *constant = is_literal ? step->atom - DW_OP_lit0 : (int64_t)step->number;
    return is_literal || (step->atom >= DW_OP_const1u && step->atom <= DW_OP_consts);
}

static const struct prologue *prologue_of(struct locator *locator)
{
    if (!locator->prologue) {
        AUTO_FREE Dwarf_Addr *ends = NULL;
        int count = dwarf_entry_breakpoints(&locator->function, &ends);

        locator->prologue =
            prologue_read(locator->binary, locator->entry, count > 0 ? *ends + locator->bias : 0);
    }
    return locator->prologue;
}

/* Of the frame's base, from the stack pointer at the entry. */
static bool find_frame_base(struct locator *locator, int64_t *position)
{
    Dwarf_Attribute attribute;
    size_t count;
    const Dwarf_Op *base = steps_at_entry(
        locator, dwarf_attr(&locator->function, DW_AT_frame_base, &attribute), &count);

    *position = ABI_CALL_PUSHES;
    return base && count == 1 &&
           (base->atom == DW_OP_call_frame_cfa ||
            prologue_position(prologue_of(locator), register_of(base), position));
}

static void add_from_stack(struct locator *locator, int64_t position, unsigned offset,
                           unsigned size, struct variable *variable)
{
    struct place in_caller = {ABI_STACK_REGISTER, .loads = 1, .offsets = {position}};

    /* The caller has filled such a slot, so it is right from the first instruction. */
    if (position >= ABI_CALL_PUSHES)
        variable_add_piece(variable, (struct piece){offset, size, in_caller});
    else
        prologue_add_pieces(prologue_of(locator), position, offset, size, variable);
}

/* Any other register gets the value only after the entry. */
static bool holds_at_entry(const struct part *part, int number)
{
    return part->is_listed || abi_is_argument_register(number);
}

static void add_from_memory(struct locator *locator, const struct part *part,
                            struct variable *variable)
{
    const Dwarf_Op *step = part->steps;
    bool is_indirect = part->count == 2;
    int base = step->atom - DW_OP_breg0;
    int64_t position, offset = (int64_t)step->number;
    struct variable slot = {.absence = ""};
    struct variable *target = is_indirect ? &slot : variable;
    unsigned start = is_indirect ? 0 : part->offset, size = is_indirect ? 8 : part->size;

    if (step->atom == DW_OP_fbreg) {
        if (find_frame_base(locator, &position))
            add_from_stack(locator, position + offset, start, size, target);
    } else if (base == ABI_STACK_REGISTER || base == ABI_FRAME_REGISTER) {
        if (prologue_position(prologue_of(locator), base, &position))
            add_from_stack(locator, position + offset, start, size, target);
    } else if (base < ABI_PC_REGISTER && holds_at_entry(part, base)) {
        variable_add_piece(target,
                           (struct piece){start, size, {base, .loads = 1, .offsets = {offset}}});
    }
    if (!slot.absence && slot.place.loads < MOST_LOADS) {
        slot.place.loads++;
        variable_add_piece(variable, (struct piece){part->offset, part->size, slot.place});
    }
}

static void add_part(struct locator *locator, const struct part *part, struct variable *variable)
{
    const Dwarf_Op *step = part->steps;
    struct piece piece = {part->offset, part->size, {.base = register_of(step)}};
    unsigned last = step[part->count - 1].atom;
    bool is_address =
        step->atom == DW_OP_fbreg || (step->atom >= DW_OP_breg0 && step->atom <= DW_OP_breg31);

    if (part->count == 1 && piece.place.base >= ABI_PC_REGISTER) {
        piece.place.base = NO_REGISTER;
        variable_add_piece(variable, piece);
    } else if (part->count == 1 && piece.place.base != NO_REGISTER) {
        if (holds_at_entry(part, piece.place.base))
            variable_add_piece(variable, piece);
    } else if (part->count == 2 && last == DW_OP_stack_value) {
        piece.place.base = BASE_CONSTANT;
        if (constant_of(step, &piece.place.constant))
            variable_add_piece(variable, piece);
    } else if (part->count == 1 && step->atom == DW_OP_call_frame_cfa) {
        add_from_stack(locator, ABI_CALL_PUSHES, part->offset, part->size, variable);
    } else if (is_address && (part->count == 1 || (part->count == 2 && last == DW_OP_deref))) {
        add_from_memory(locator, part, variable);
    }
}

static bool add_constant(Dwarf_Die *parameter, struct variable *variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Sword constant;

    if (dwarf_formsdata(dwarf_attr(parameter, DW_AT_const_value, &attribute), &constant))
        return false;
    /* Only the signed form has a sign. */
    if (dwarf_whatform(&attribute) != DW_FORM_sdata)
        constant = (int64_t)die_number(parameter, DW_AT_const_value, constant);
    variable_add_piece(variable, (struct piece){0, 8, {BASE_CONSTANT, .constant = constant}});
    return true;
}

void location_find(struct locator *locator, Dwarf_Die *parameter, struct variable *variable)
{
    Dwarf_Attribute attribute;
    size_t count;
    const Dwarf_Op *steps =
        steps_at_entry(locator, dwarf_attr(parameter, DW_AT_location, &attribute), &count);

    if (add_constant(parameter, variable) || !steps)
        return;

    struct part part = {steps, .is_listed = dwarf_formblock(&attribute, &(Dwarf_Block){0}) != 0};
    for (const Dwarf_Op *step = steps; step < steps + count; step++) {
        if (step->atom == DW_OP_bit_piece)
            return;
        if (step->atom != DW_OP_piece)
            continue;
        part.count = step - part.steps;
        part.size = step->number;
        if (part.count)
            add_part(locator, &part, variable);
        part.steps = step + 1;
        part.offset += part.size;
    }
    if (part.steps == steps) {
        part.count = count;
        part.size = type_describe(variable->type).size;
        add_part(locator, &part, variable);
    }
}
