/* DWARF that -gsplit-dwarf has left in a .dwo file for each unit, or that dwp has packaged. */
#pragma once

#include "elf/debug_file.h"
#include "elf/dwarf_view.h"

/* A binary's .dwp file. A zeroed one has not been looked for. */
struct dwarf_package {
    bool was_sought;
    struct dwarf_sections sections;
    struct section index;
};

void dwarf_package_free(struct dwarf_package *package);

struct split_unit {
    Dwarf_Die root;
    struct dwarf_sections sections; /* empty if they are borrowed from the package */
    struct dwarf_view view;
    struct section range_lists, location_lists;
    uint64_t base_address; /* the skeleton's */
};

/* The rest of the unit that `skeleton`, in the `binary`, stands for. NULL if it is not found. */
struct split_unit *split_unit_new(Dwarf_Die *skeleton, const struct dwarf_sections *binary,
                                  struct dwarf_package *package, const struct debug_places *places);
void split_unit_free(struct split_unit *unit);

/* As dwarf_ranges(), for an entry of the unit. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *entry, ptrdiff_t offset,
                            Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end);
/* Where dwarf_getlocations() goes on with the list of that attribute, as if it were under way. */
ptrdiff_t split_unit_locations(const struct split_unit *unit, Dwarf_Attribute *list);
