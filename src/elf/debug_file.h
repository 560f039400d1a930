/* The search for a binary's separate debug file, in the places where gdb and perf look. */
#pragma once

#include "base/memory.h"
#include "elf/store.h"

/* Where to look for a binary's debug file, and for the further files that DWARF refers to. */
struct debug_places {
    char *path;        /* the binary's, as its process sees it */
    string_list roots; /* the directories that may stand for that process's root */
    string_list paths; /* those that the binary and its debug file have, or may have */
    struct store *store;
};

/* Takes over `roots`. The store outlives the result. */
struct debug_places debug_places_new(const char *path, string_list roots, struct store *store);
struct debug_places debug_places_copy(const struct debug_places *places);

#define AUTO_DEBUG_PLACES __attribute__((cleanup(debug_places_free)))

/* Appends where `name` may be: under each root if it is absolute, or else beside each path. */
void debug_places_resolve(const struct debug_places *places, const char *name, string_list *found);
void debug_places_free(struct debug_places *places);

/*
 * Only a file that belongs to the binary and has the section will do. A binary that is closed may
 * still give its build id. This downloads nothing.
 */
bool debug_file_open(const struct elf_file *binary, const struct debug_places *places,
                     const char *section, struct elf_file *found);
/* The binary if it has the section, or else its debug file, opened as `debug`; or else NULL. */
const struct elf_file *debug_file_with(const struct elf_file *binary,
                                       const struct debug_places *places, const char *section,
                                       struct elf_file *debug);

/*
 * Opens the file to which dwz has moved what `debug` has in common with other debug files, if there
 * is one. Returns whether it is still being downloaded.
 */
bool debug_file_open_shared(const struct elf_file *debug, const struct debug_places *places,
                            struct elf_file *found);
