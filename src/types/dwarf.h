/* The types in a binary's DWARF. */
#pragma once

#include "base/text.h"
#include "elf/debug_info.h"
#include "types/type.h"

struct dwarf_types;

/* `info` outlives them. */
struct dwarf_types *dwarf_types_new(struct debug_info *info);
void dwarf_types_free(struct dwarf_types *types);

/* That of a variable, a parameter or a member, or the one that a function returns. */
const struct hp_type *dwarf_type_of(struct dwarf_types *types, Dwarf_Die *entry);

/* That of the variable which the symbol of that name and address stands for; else NULL. */
const struct hp_type *dwarf_type_of_variable(struct dwarf_types *types, const char *name,
                                             uint64_t address);

struct type_search {
    struct suggestion wanted; /* the name may have namespaces; this is shown the other names */
    Dwarf_Die first_unit;     /* whose own meaning of the name counts, if it has one */
    bool is_tag;              /* C may have a struct and a typedef of one name */
    bool in_functions;        /* which can have types of their own */
    bool is_ambiguous;        /* set if other source files define the name in another way */
};

/* NULL if there is none. */
const struct hp_type *dwarf_types_find(struct dwarf_types *types, struct type_search *search);
