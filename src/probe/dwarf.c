#include "probe/dwarf.h"

#include <dwarf.h>

#include "probe/call.h"

#define each_child(child, parent)                                                      \
    for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_; \
         more_ = dwarf_siblingof(&child, &child) ? NULL : &child)

static const struct type_reader reader;

static uint64_t number(Dwarf_Die *die, unsigned name, uint64_t fallback)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) ? fallback : value;
}

/* A zeroed entry stands for void. */
static struct type_ref type_of(Dwarf_Die *die)
{
    struct type_ref type = {&reader, .die = {0}};
    Dwarf_Attribute attribute;

    if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type.die))
        type.die = (Dwarf_Die){0};
    return type;
}

static bool is_named(Dwarf_Die *die, const char *name)
{
    return strcmp(dwarf_diename(die) ?: "", name) == 0;
}

/* A struct that one source file only points to is defined in another, or in a type unit. */
static Dwarf_Die find_definition(Dwarf_Die *type)
{
    const char *name = dwarf_diename(type);
    Dwarf_Attribute signature;
    Dwarf_Die unit;

    if (dwarf_formref_die(dwarf_attr(type, DW_AT_signature, &signature), &unit))
        return unit;
    if (!name || !dwarf_hasattr(type, DW_AT_declaration))
        return *type;

    Dwarf *dwarf = dwarf_cu_getdwarf(type->cu);
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;) {
        each_child (other, &unit) {
            if (dwarf_tag(&other) == dwarf_tag(type) && is_named(&other, name) &&
                !dwarf_hasattr(&other, DW_AT_declaration))
                return other;
        }
    }
    return *type;
}

static void describe_number(Dwarf_Die *die, struct c_type *type)
{
    Dwarf_Die underlying = type_of(die).die;

    /* An enum has the sign of the type beneath it. */
    if (underlying.addr && dwarf_peel_type(&underlying, &underlying) == 0)
        die = &underlying;

    uint64_t encoding = number(die, DW_AT_encoding, DW_ATE_signed);
    type->kind = encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? C_FLOAT : C_INTEGER;
    type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

static struct c_type describe(struct type_ref ref)
{
    struct c_type type = {.kind = C_VOID};
    Dwarf_Word size;
    Dwarf_Die die;

    if (!ref.die.addr || dwarf_peel_type(&ref.die, &die) != 0)
        return type;
    switch (dwarf_tag(&die)) {
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
        describe_number(&die, &type);
        break;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return (struct c_type){.kind = C_POINTER, .size = sizeof(void *), .target = type_of(&die)};
    case DW_TAG_array_type:
        type = (struct c_type){.kind = C_ARRAY, .target = type_of(&die)};
        break;
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_class_type:
        die = find_definition(&die);
        type = (struct c_type){.kind = C_STRUCT, .target = {&reader, .die = die}};
        break;
    default:
        break;
    }
    type.name = dwarf_diename(&die);
    type.is_char = is_named(&die, "char");
    type.size = dwarf_aggregate_size(&die, &size) == 0 ? size : 0;
    return type;
}

/* False for a static member or a virtual base, which have no fixed place in the object. */
static bool find_bit_offset(Dwarf_Die *member, unsigned bits, uint64_t *offset)
{
    Dwarf_Attribute location;
    Dwarf_Word bytes = 0;
    Dwarf_Op *steps;
    size_t count;

    if (dwarf_attr(member, DW_AT_data_member_location, &location) &&
        dwarf_formudata(&location, &bytes)) {
        if (dwarf_getlocation(&location, &steps, &count) || count != 1 ||
            steps->atom != DW_OP_plus_uconst)
            return false;
        bytes = steps->number;
    }
    *offset = number(member, DW_AT_data_bit_offset, bytes * 8);
    /* The older form counts from the most significant bit of the storage unit. */
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        *offset += number(member, DW_AT_byte_size, describe(type_of(member)).size) * 8 -
                   number(member, DW_AT_bit_offset, 0) - bits;
    return !dwarf_hasattr(member, DW_AT_declaration);
}

static c_members list_members(struct type_ref ref)
{
    c_members members = {0};

    each_child (child, &ref.die) {
        if (dwarf_tag(&child) != DW_TAG_member && dwarf_tag(&child) != DW_TAG_inheritance)
            continue;

        struct c_member member = {
            .name = dwarf_diename(&child) ?: "",
            .type = type_of(&child),
            .bits = number(&child, DW_AT_bit_size, 0),
        };
        if (find_bit_offset(&child, member.bits, &member.bit_offset))
            array_push(&members, member);
    }
    return members;
}

static const struct type_reader reader = {describe, list_members};

struct search {
    uint64_t entry;
    Dwarf_Die found;
};

static int match_function(Dwarf_Die *function, void *context)
{
    struct search *search = context;

    if (dwarf_haspc(function, search->entry) != 1)
        return DWARF_CB_OK;
    search->found = *function;
    return DWARF_CB_ABORT;
}

/* clang writes no index of addresses, so each unit is asked. */
static bool find_function(Dwarf *dwarf, uint64_t entry, Dwarf_Die *function)
{
    struct search search = {.entry = entry};
    Dwarf_Die unit, split;
    Dwarf_CU *at = NULL;
    uint8_t kind;

    while (dwarf && !search.found.addr &&
           dwarf_get_units(dwarf, at, &at, NULL, &kind, &unit, &split) == 0) {
        if (dwarf_haspc(&unit, entry) == 1 && dwarf_srclang(&unit) != DW_LANG_Mips_Assembler)
            dwarf_getfuncs(kind == DW_UT_skeleton && split.addr ? &split : &unit, match_function,
                           &search, 0);
    }
    *function = search.found;
    return search.found.addr;
}

/* A function that was also inlined or cloned has its full list of parameters only here. */
static Dwarf_Die origin_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;

    return dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &origin)
               ? origin
               : *function;
}

enum whereabouts {
    NOWHERE,
    SOMEWHERE, /* where it will be once the function has set up its frame */
    FOUND,
};

static const Dwarf_Op *location_at(Dwarf_Die *die, unsigned name, uint64_t address, size_t *count)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *steps;

    if (dwarf_getlocation_addr(dwarf_attr(die, name, &attribute), address, &steps, count, 1) != 1)
        return NULL;
    return *count ? steps : NULL;
}

/* The caller has filled such a slot, so it is right from the first instruction. */
static bool is_in_callers_frame(Dwarf_Die *function, const Dwarf_Op *step, uint64_t entry)
{
    size_t count;
    const Dwarf_Op *base = location_at(function, DW_AT_frame_base, entry, &count);

    return step->atom == DW_OP_fbreg && (int64_t)step->number >= 0 && base &&
           base->atom == DW_OP_call_frame_cfa;
}

static enum whereabouts locate(Dwarf_Die *function, Dwarf_Die *parameter, uint64_t entry,
                               struct place *place)
{
    Dwarf_Attribute attribute;
    Dwarf_Sword constant;
    size_t count;

    if (dwarf_formsdata(dwarf_attr(parameter, DW_AT_const_value, &attribute), &constant) == 0) {
        /* Only the signed form has a sign. */
        if (dwarf_whatform(&attribute) != DW_FORM_sdata)
            constant = (int64_t)number(parameter, DW_AT_const_value, constant);
        *place = (struct place){BASE_CONSTANT, .constant = constant};
        return FOUND;
    }

    const Dwarf_Op *steps = location_at(parameter, DW_AT_location, entry, &count);
    if (!steps)
        return NOWHERE;
    if (count == 1 && is_in_callers_frame(function, steps, entry)) {
        *place = (struct place){ABI_STACK_REGISTER, .loads = 1,
                                .offsets = {(int64_t)steps->number + ABI_CALL_PUSHES}};
        return FOUND;
    }
    if (count > 1 || !abi_is_argument_register(steps->atom - DW_OP_reg0))
        return SOMEWHERE;
    *place = (struct place){.base = steps->atom - DW_OP_reg0};
    return FOUND;
}

/*
 * Optimized code says where a parameter is at the entry. Other code gives only the slot that it
 * is about to be stored in, and the calling convention has to be trusted.
 */
static void correct(struct variable *variable, Dwarf_Die *function, uint64_t entry, bool is_clone)
{
    enum whereabouts whereabouts = NOWHERE;
    struct place place;

    each_child (child, function) {
        if (dwarf_tag(&child) == DW_TAG_formal_parameter && is_named(&child, variable->name))
            whereabouts = locate(function, &child, entry, &place);
    }
    if (whereabouts == FOUND)
        variable->place = place;
    else if (is_clone ||
             (whereabouts == NOWHERE && !dwarf_hasattr_integrate(function, DW_AT_external)))
        variable->absence = "was optimized away; probe a caller, or build with less optimization";
}

bool debug_info_parameters(Dwarf *dwarf, uint64_t entry, bool is_clone, variable_list *variables)
{
    AUTO_ARRAY c_members parameters = {0};
    Dwarf_Die function;

    if (!find_function(dwarf, entry, &function))
        return false;

    Dwarf_Die origin = origin_of(&function);
    each_child (child, &origin) {
        if (dwarf_tag(&child) == DW_TAG_formal_parameter)
            array_push(&parameters, (struct c_member){.name = dwarf_diename(&child) ?: "",
                                                      .type = type_of(&child)});
    }
    call_add_parameters(variables, &parameters, type_of(&function));

    /* clang changes a function's arguments without changing its name. */
    is_clone |= number(&function, DW_AT_calling_convention, DW_CC_normal) == DW_CC_nocall;
    array_each (variable, variables)
        correct(variable, &function, entry, is_clone);
    return true;
}

bool debug_info_result(Dwarf *dwarf, uint64_t entry, struct type_ref *result)
{
    Dwarf_Die function;

    if (!find_function(dwarf, entry, &function))
        return false;
    *result = type_of(&function);
    return true;
}
