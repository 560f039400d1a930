/*
 * A binary's DWARF, wherever its parts are: compressed, shared by dwz, or split. A unit, and then a
 * function, is indexed when first needed.
 */
#pragma once

#include "elf/debug_file.h"
#include "elf/die.h"
#include "elf/dwarf_view.h"
#include "elf/source.h"

struct debug_info;

/*
 * Reads the set of `parts` from the file and from the one that it shares, which may be NULL. Both
 * may then be closed. It takes over `places`. NULL if the DWARF is unusable.
 */
struct debug_info *debug_info_new(const struct elf_file *file, const struct elf_file *shared,
                                  struct debug_places places, unsigned parts);
/* The same, but this finds the shared file. Returns true, with nothing, while it is downloaded. */
bool debug_info_open(const struct elf_file *file, const struct debug_places *places, unsigned parts,
                     struct debug_info **info);
void debug_info_free(struct debug_info *info);
/* The bytes of the sections that it has read. `info` may be NULL. */
size_t debug_info_size(const struct debug_info *info);

/*
 * Appends nothing for an address that no unit covers. The strings last as long as `info`. Lines
 * take most of the time, since libdw reads a unit's whole table for the first.
 */
void debug_info_find(struct debug_info *info, uint64_t address, bool with_lines,
                     source_frames *frames);

/* The root of every unit. This opens all that are split. */
const die_list *debug_info_units(struct debug_info *info);

/* The function that has the address. `info` may be NULL. */
bool debug_info_function(struct debug_info *info, uint64_t address, Dwarf_Die *function);
