#include "probe/location.h"

#include "elf/debug_sites.h"
#include "probe/body.h"

/* One piece of a location, or all of it. */
struct part {
    Dwarf_Attribute *attribute;
    const Dwarf_Op *steps;
    size_t count;
    unsigned offset, size;
    bool is_listed; /* it is given for this very address, and not for the function as a whole */
};

static const Dwarf_Op *steps_at_entry(const struct locator *locator, Dwarf_Attribute *attribute,
                                      size_t *count)
{
    Dwarf_Op *steps;

    *count = debug_info_location(locator->binary->debug_info, attribute, locator->entry, &steps);
    return *count ? steps : NULL;
}

static int register_of(const Dwarf_Op *step)
{
    if (step->atom >= DW_OP_reg0 && step->atom <= DW_OP_reg31)
        return step->atom - DW_OP_reg0;
    return step->atom == DW_OP_regx ? (int)step->number : NO_REGISTER;
}

/* For the step that means a register's value at the entry. */
static int register_at_entry(Dwarf_Attribute *attribute, const Dwarf_Op *step)
{
    Dwarf_Attribute inner;
    Dwarf_Op *steps;
    size_t count;

    if (dwarf_getlocation_attr(attribute, step, &inner) ||
        dwarf_getlocation(&inner, &steps, &count))
        return NO_REGISTER;
    return count == 1 ? register_of(steps) : NO_REGISTER;
}

static const struct prologue *prologue_of(struct locator *locator)
{
    struct binary *binary = locator->binary;

    if (!locator->prologue)
        locator->prologue = prologue_read(
            binary, locator->entry, debug_info_prologue_end(binary->debug_info, locator->entry));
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

    /* The caller fills such a slot, except where the convention has it only make room there. */
    if (position >= ABI_CALL_PUSHES && !prologue_fills(prologue_of(locator), position))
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

/* LLVM computes a bool from the register that holds it, by steps that leave its value as it is. */
static bool is_register_unchanged(const struct part *part)
{
    const Dwarf_Op *step = part->steps, *last = part->steps + part->count - 1;
    uint64_t all_bits = part->size < sizeof(uint64_t) ? (1ULL << 8 * part->size) - 1 : UINT64_MAX;
    int64_t mask;

    if (step->atom < DW_OP_breg0 || step->atom >= DW_OP_breg0 + ABI_PC_REGISTER || step->number ||
        last->atom != DW_OP_stack_value)
        return false;
    for (step++; step < last; step++) {
        if (step_is_constant(step, &mask) && step[1].atom == DW_OP_and && !(all_bits & ~mask))
            step++;
        else if (step->atom != DW_OP_convert || part->size != 1)
            return false;
    }
    return true;
}

/* In the middle of the function that the call was inlined into. */
static bool find_present_frame(const struct locator *locator, struct place *place)
{
    Dwarf_Attribute attribute;
    Dwarf_Die caller;
    size_t count = 0;
    const Dwarf_Op *base =
        debug_info_function(locator->binary->debug_info, locator->entry, &caller)
            ? steps_at_entry(locator, dwarf_attr(&caller, DW_AT_frame_base, &attribute), &count)
            : NULL;

    if (count != 1)
        return false;

    struct frame frame = base->atom == DW_OP_call_frame_cfa
                             ? frame_at(locator->binary, locator->entry)
                             : (struct frame){.base = register_of(base)};
    place->base = frame.base;
    place->constant += frame.offset;
    return frame.base != NO_REGISTER;
}

/* What a step pushes, as a register plus a constant. A binary's addresses move with its code. */
static bool find_sum(const struct locator *locator, const struct part *part, struct place *place)
{
    const Dwarf_Op *step = part->steps;
    Dwarf_Attribute indexed;
    Dwarf_Addr address = step->number;

    *place = (struct place){step->atom - DW_OP_breg0, .constant = (int64_t)step->number};
    if (step->atom == DW_OP_fbreg)
        return find_present_frame(locator, place);
    if (step->atom >= DW_OP_breg0 && step->atom < DW_OP_breg0 + ABI_PC_REGISTER)
        return true;
    if (step->atom == DW_OP_addr || (step->atom == DW_OP_addrx &&
                                     dwarf_getlocation_attr(part->attribute, step, &indexed) == 0 &&
                                     dwarf_formaddr(&indexed, &address) == 0)) {
        *place = (struct place){ABI_PC_REGISTER, .constant = (int64_t)(address - locator->entry)};
        return true;
    }
    place->base = BASE_CONSTANT;
    return step_is_constant(step, &place->constant);
}

/* No convention holds at an inlined call, and no prologue follows: a value is where it is said. */
static void add_inlined_part(const struct locator *locator, const struct part *part,
                             struct variable *variable)
{
    struct piece piece = {part->offset, part->size, {.base = register_of(part->steps)}};
    struct place *place = &piece.place;
    bool is_value = part->steps[part->count - 1].atom == DW_OP_stack_value;

    if (part->count == 1 && place->base != NO_REGISTER) {
        place->base = place->base < ABI_PC_REGISTER ? place->base : NO_REGISTER;
    } else if (is_register_unchanged(part)) {
        place->base = part->steps->atom - DW_OP_breg0;
    } else if (part->count == 1U + is_value && find_sum(locator, part, place)) {
        place->loads = !is_value;
    } else {
        return;
    }
    if (place->loads && place->base != BASE_CONSTANT)
        place->offsets[0] = place->constant, place->constant = 0;
    variable_add_piece(variable, piece);
}

static void add_part(struct locator *locator, const struct part *part, struct variable *variable)
{
    const Dwarf_Op *step = part->steps;
    struct piece piece = {part->offset, part->size, {.base = register_of(step)}};
    unsigned last = step[part->count - 1].atom;
    bool is_address =
        step->atom == DW_OP_fbreg || (step->atom >= DW_OP_breg0 && step->atom <= DW_OP_breg31);

    if (locator->is_inlined) {
        add_inlined_part(locator, part, variable);
    } else if (part->count == 1 && piece.place.base >= ABI_PC_REGISTER) {
        piece.place.base = NO_REGISTER;
        variable_add_piece(variable, piece);
    } else if (part->count == 1 && piece.place.base != NO_REGISTER) {
        if (holds_at_entry(part, piece.place.base) ||
            prologue_origin(prologue_of(locator), piece.place.base, &piece.place))
            variable_add_piece(variable, piece);
    } else if (is_register_unchanged(part)) {
        piece.place.base = step->atom - DW_OP_breg0;
        if (holds_at_entry(part, piece.place.base))
            variable_add_piece(variable, piece);
    } else if (part->count == 2 && last == DW_OP_stack_value && step->atom == DW_OP_entry_value) {
        piece.place.base = register_at_entry(part->attribute, step);
        if (piece.place.base != NO_REGISTER && piece.place.base < ABI_PC_REGISTER)
            variable_add_piece(variable, piece);
    } else if (part->count == 2 && last == DW_OP_stack_value) {
        piece.place.base = BASE_CONSTANT;
        if (step_is_constant(step, &piece.place.constant))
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

    struct part part = {&attribute, steps,
                        .is_listed = dwarf_formblock(&attribute, &(Dwarf_Block){0}) != 0};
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
        part.size = hp_type_describe(variable->type)->size;
        add_part(locator, &part, variable);
    }
}
