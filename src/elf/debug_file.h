/* The search for a binary's separate debug file, in the places where gdb and perf look. */
#pragma once

#include "base/memory.h"
#include "elf/store.h"

/*
 * `path` is the binary's, as its process sees it, and `roots` are the directories that may stand
 * for that process's root. Only a file that belongs to the binary and has the section will do.
 * A binary that is closed may still give its build id.
 * Returns its path, which the caller frees, with `found` open; or NULL.
 */
char *debug_file_find(const struct elf_file *binary, const char *path, const string_list *roots,
                      const char *section, struct elf_file *found);

/* Where to look for the further files that DWARF refers to. */
struct debug_places {
    string_list roots; /* as above */
    string_list paths; /* those that the binary and its debug file have, or may have */
    struct store *store;
};

/* Appends where `name` may be: under each root if it is absolute, or else beside each path. */
void debug_places_resolve(const struct debug_places *places, const char *name, string_list *found);
void debug_places_free(struct debug_places *places);

/*
 * Opens the file to which dwz has moved what `debug` has in common with other debug files, if there
 * is one. Returns whether it is still being downloaded.
 */
bool debug_file_open_shared(const struct elf_file *debug, const struct debug_places *places,
                            struct elf_file *found);
