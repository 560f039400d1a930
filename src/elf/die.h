/* Reading DWARF's debugging information entries. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#define each_child(child, parent)                                                      \
    for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_; \
         more_ = dwarf_siblingof(&child, &child) ? NULL : &child)

/* This and the next also look at the entry that `die` is an instance of. */
static inline uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t fallback)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) ? fallback : value;
}

/* Without a type, which means void, the result's `addr` is NULL. */
static inline Dwarf_Die die_of_type(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;

    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type)
               ? type
               : (Dwarf_Die){0};
}

static inline bool die_defines_type(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);

    return (tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_class_type ||
            tag == DW_TAG_typedef || tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) &&
           dwarf_diename(die) && !dwarf_hasattr(die, DW_AT_declaration);
}
