/* Reading DWARF's debugging information entries. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/memory.h"

/* A bound for damaged files: how deeply entries nest. */
#define DEEPEST_ENTRY 1024

typedef ARRAY(Dwarf_Die) die_list;

#define each_child(child, parent)                                                      \
    for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_; \
         more_ = dwarf_siblingof(&child, &child) ? NULL : &child)

/* `reference` may be NULL. */
bool die_follow(Dwarf_Attribute *reference, Dwarf_Die *target);

/* These three also look at the entry that `die` is an instance or the definition of. */
Dwarf_Attribute *die_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *result);
uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t fallback);
const char *die_name(Dwarf_Die *die);

/* It has the namespace and the class too, but not every function has one. */
const char *die_linker_name(Dwarf_Die *die);
/* With the namespaces and classes around it, of which an anonymous one is left out. To be freed. */
char *die_full_name(Dwarf_Die *die);

/* The DW_LANG_ constant of its unit; negative if that has none, as a unit from dwz. */
int die_language(Dwarf_Die *die);
bool die_is_in_c(Dwarf_Die *die);
bool die_is_in_cxx(Dwarf_Die *die);

bool die_defines_type(Dwarf_Die *die);

/* Whether a step of an expression pushes a constant. */
bool step_is_constant(const Dwarf_Op *step, int64_t *constant);
