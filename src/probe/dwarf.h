/* Functions and types, as DWARF describes them. */
#pragma once

#include "probe/types.h"

#define each_child(child, parent)                                                      \
    for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_; \
         more_ = dwarf_siblingof(&child, &child) ? NULL : &child)

/* False if no function is described at that address. `dwarf` may be NULL. */
bool die_find_function(Dwarf *dwarf, uint64_t entry, Dwarf_Die *function);

/* `name` may start with "struct", "union" or "class", and have namespaces. */
int die_find_type(Dwarf *dwarf, const char *name, struct type_ref *type);

/* These also look at the entry that `die` is an instance of. No type means void. */
uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t fallback);
struct type_ref die_type(Dwarf_Die *die);
