/* Finding the very file that was recorded, and its separate debug file. */
#pragma once

#include "elf/debug_file.h"
#include "symbols/sources.h"

#define VDSO_NAME "[vdso]"

struct search {
    const struct symbol_sources *sources;
    const struct dso *dso;
    struct process process; /* one that mapped it, and may see files that we do not */
};

bool search_binary(const struct search *search, struct elf_file *file);
/* Only a file that has the section will do. */
bool search_debug_file(const struct search *search, const struct elf_file *binary,
                       const char *section, struct elf_file *file);
/* `debug` is the file with the binary's DWARF, which may be the binary itself. */
struct debug_places search_debug_places(const struct search *search, const struct elf_file *debug);
