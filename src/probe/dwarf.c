#include "probe/dwarf.h"

#include "base/text.h"

static const struct type_reader reader;

struct type_ref die_type(Dwarf_Die *die)
{
    return (struct type_ref){&reader, .die = die_of_type(die)};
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
    Dwarf_Die underlying = die_of_type(die);

    /* An enum has the sign of the type beneath it. */
    if (underlying.addr && dwarf_peel_type(&underlying, &underlying) == 0)
        die = &underlying;

    uint64_t encoding = die_number(die, DW_AT_encoding, DW_ATE_signed);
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
        return (struct c_type){.kind = C_POINTER, .size = sizeof(void *), .target = die_type(&die)};
    case DW_TAG_array_type:
        type = (struct c_type){.kind = C_ARRAY, .target = die_type(&die)};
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
    type.size = dwarf_aggregate_size(&die, &size) == 0 ? size : 0;
    type.is_char = is_named(&die, "char") && type.size == 1; /* which Rust's is not */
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
    *offset = die_number(member, DW_AT_data_bit_offset, bytes * 8);
    /* The older form counts from the most significant bit of the storage unit. */
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        *offset += die_number(member, DW_AT_byte_size, describe(die_type(member)).size) * 8 -
                   die_number(member, DW_AT_bit_offset, 0) - bits;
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
            .type = die_type(&child),
            .bits = die_number(&child, DW_AT_bit_size, 0),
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
bool die_find_function(Dwarf *dwarf, uint64_t entry, Dwarf_Die *function)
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

/* NOLINTNEXTLINE(misc-no-recursion): each level uses up a part of the name */
static bool find_type_within(Dwarf_Die *parent, const char *name, struct suggestion *suggestion,
                             Dwarf_Die *found)
{
    each_child (child, parent) {
        const char *known = dwarf_diename(&child);

        if (!known || (!die_defines_type(&child) && dwarf_tag(&child) != DW_TAG_namespace))
            continue;
        if (die_defines_type(&child) && strcmp(known, name) == 0) {
            *found = child;
            return true;
        }
        if (starts_with(name, known) && starts_with(name + strlen(known), "::") &&
            find_type_within(&child, name + strlen(known) + 2, suggestion, found))
            return true;
        suggestion_consider(suggestion, known);
    }
    return false;
}

int die_find_type(Dwarf *dwarf, const char *name, struct type_ref *type)
{
    bool has_keyword = starts_with(name, "struct ") || starts_with(name, "union ") ||
                       starts_with(name, "class ") || starts_with(name, "enum ");
    struct suggestion suggestion = {.typed = has_keyword ? strchr(name, ' ') + 1 : name};
    Dwarf_Die unit, split;
    uint8_t kind;

    *type = (struct type_ref){&reader, .die = {0}};
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, &kind, &unit, &split) == 0;) {
        if (find_type_within(kind == DW_UT_skeleton && split.addr ? &split : &unit,
                             suggestion.typed, &suggestion, &type->die))
            return 0;
    }
    return fail("the debugging information has no type '%s'%s", name, suggestion.hint);
}
