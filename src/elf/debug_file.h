/* The search for a binary's separate debug file, in the places where gdb and perf look. */
#pragma once

#include "base/memory.h"
#include "elf/file.h"

/*
 * `path` is the binary's, as its process sees it, and `roots` are the directories that may stand
 * for that process's root. Only a file that belongs to the binary and has the section will do.
 * Returns its path, which the caller frees, with `found` open; or NULL.
 */
char *debug_file_find(const struct elf_file *binary, const char *path, const string_list *roots,
                      const char *section, struct elf_file *found);
