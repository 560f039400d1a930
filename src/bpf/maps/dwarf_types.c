#include "bpf/maps/dwarf_types.h"

#include <string.h>

#include "base/table.h"
#include "elf/die.h"

/* Only a damaged file nests deeper. */
#define MOST_DEPTH 64

/* Conversions give an id in `btf`. Zero is void, for what cannot be converted. */
struct import {
    struct btf *btf;
    struct table ids; /* by the offset of the entry */
    int depth;
};

struct field {
    const char *name;
    int type;
    uint32_t first_bit, bits;
};

static int convert(struct import *import, Dwarf_Die *entry);

/* NOLINTBEGIN(misc-no-recursion): types nest, as far as MOST_DEPTH. */

static int convert_type_of(struct import *import, Dwarf_Die *entry)
{
    Dwarf_Die type = die_of_type(entry);

    return type.addr ? convert(import, &type) : 0;
}

static int convert_base(struct import *import, Dwarf_Die *entry)
{
    const char *name = dwarf_diename(entry) ?: "int";
    size_t size = die_number(entry, DW_AT_byte_size, 0);

    switch (die_number(entry, DW_AT_encoding, 0)) {
    case DW_ATE_float:
        return btf__add_float(import->btf, name, size);
    case DW_ATE_boolean:
        return btf__add_int(import->btf, name, size, BTF_INT_BOOL);
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return btf__add_int(import->btf, name, size, BTF_INT_SIGNED);
    default:
        return btf__add_int(import->btf, name, size, 0);
    }
}

/* `range` is one dimension, and its siblings are the inner ones. */
static int convert_dimension(struct import *import, Dwarf_Die *range, int element)
{
    Dwarf_Word count = die_number(range, DW_AT_count, die_number(range, DW_AT_upper_bound, -1) + 1);
    Dwarf_Die inner;

    if (import->depth < MOST_DEPTH && dwarf_siblingof(range, &inner) == 0) {
        import->depth++;
        element = convert_dimension(import, &inner, element);
        import->depth--;
    }
    return btf__add_array(import->btf, element, element, count);
}

static struct field convert_member(struct import *import, Dwarf_Die *member)
{
    struct field field = {
        .name = dwarf_diename(member),
        .type = convert_type_of(import, member),
        .first_bit = die_number(member, DW_AT_data_bit_offset,
                                8 * die_number(member, DW_AT_data_member_location, 0)),
        .bits = die_number(member, DW_AT_bit_size, 0),
    };

    /* The older form counts from the top of a unit. In a packed struct that can be negative. */
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        field.first_bit += 8 * die_number(member, DW_AT_byte_size, 0) -
                           die_number(member, DW_AT_bit_offset, 0) - field.bits;
    return field;
}

/* A union becomes a struct whose members overlap, which is all that a codec asks. */
static int convert_composite(struct import *import, Dwarf_Die *entry)
{
    AUTO_ARRAY ARRAY(struct field) fields = {0};

    /* Their types first, since BTF wants the members right behind their struct. */
    each_child (member, entry) {
        if (dwarf_tag(&member) == DW_TAG_member)
            array_push(&fields, convert_member(import, &member));
    }

    int id = btf__add_struct(import->btf, NULL, die_number(entry, DW_AT_byte_size, 0));
    array_each (field, &fields)
        btf__add_field(import->btf, field->name, field->type, field->first_bit, field->bits);
    return id;
}

static int convert_by_tag(struct import *import, Dwarf_Die *entry)
{
    Dwarf_Die range;

    switch (dwarf_tag(entry)) {
    case DW_TAG_base_type:
        return convert_base(import, entry);
    case DW_TAG_pointer_type:
        return btf__add_ptr(import->btf, 0);
    case DW_TAG_enumeration_type:
        return convert_type_of(import, entry) ?: convert_base(import, entry);
    case DW_TAG_array_type:
        return dwarf_child(entry, &range)
                   ? 0
                   : convert_dimension(import, &range, convert_type_of(import, entry));
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return convert_composite(import, entry);
    default: /* a typedef or a qualifier */
        return convert_type_of(import, entry);
    }
}

static int convert(struct import *import, Dwarf_Die *entry)
{
    intptr_t id = (intptr_t)table_get(&import->ids, dwarf_dieoffset(entry));

    if (!id && import->depth < MOST_DEPTH) {
        /* Meanwhile it is void, so that a type which contains itself ends there. */
        table_put(&import->ids, dwarf_dieoffset(entry), (void *)-1);
        import->depth++;
        id = convert_by_tag(import, entry) ?: -1;
        import->depth--;
        table_put(&import->ids, dwarf_dieoffset(entry), (void *)id);
    }
    return (int)MAX(id, 0);
}

/* Also inside functions, which can have types of their own. */
static int search(struct import *import, Dwarf_Die *scope, struct suggestion *wanted, int depth)
{
    int id = 0;

    each_child (entry, scope) {
        if (die_defines_type(&entry) && strcmp(dwarf_diename(&entry), wanted->typed) == 0)
            id = convert(import, &entry);
        else if (die_defines_type(&entry))
            suggestion_consider(wanted, dwarf_diename(&entry));
        else if (depth < MOST_DEPTH)
            id = search(import, &entry, wanted, depth + 1);
        if (id)
            break;
    }
    return id;
}

/* NOLINTEND(misc-no-recursion) */

uint32_t dwarf_types_import(void *image, size_t size, struct suggestion *wanted, struct btf *btf,
                            bool *has_dwarf)
{
    /*
     * The file is relocatable, but types need no relocating: their references are to the start
     * of a section, and BPF keeps the addend in place.
     */
    Elf *elf = elf_memory(image, size);
    Dwarf *dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    struct import import = {.btf = btf};
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    int id = 0;

    *has_dwarf = dwarf;
    while (dwarf && !id && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0)
        id = search(&import, &root, wanted, 0);
    table_free(&import.ids);
    dwarf_end(dwarf);
    elf_end(elf);
    return id;
}
