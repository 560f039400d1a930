/* What a file asks of the loader. */
#pragma once

#include "base/memory.h"
#include "elf/file.h"

/* The names last as long as the file is open. */
struct dynamic {
    ARRAY(const char *) needed;
    const char *name, *search_path, *loader; /* each may be NULL */
    bool overrides_environment;              /* the search path comes before LD_LIBRARY_PATH */
    bool is_program;
};

#define AUTO_DYNAMIC AUTO_ARRAY /* the list is the first member */

struct dynamic dynamic_read(const struct elf_file *file);

/* The search path for a file that lies at `path`, with $ORIGIN filled in. To be freed. */
char *dynamic_search_path(const struct dynamic *dynamic, const char *path);
