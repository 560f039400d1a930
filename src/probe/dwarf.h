/* Functions and types, as DWARF describes them. */
#pragma once

#include "elf/die.h"
#include "probe/types.h"

/* False if no function is described at that address. `dwarf` may be NULL. */
bool die_find_function(Dwarf *dwarf, uint64_t entry, Dwarf_Die *function);

/* `name` may start with "struct", "union" or "class", and have namespaces. */
int die_find_type(Dwarf *dwarf, const char *name, struct type_ref *type);

struct type_ref die_type(Dwarf_Die *die);
