/* Files built into the program, so that it runs from anywhere. tools/embed writes the list. */
#pragma once

#include "base/ctypes.h"

/* The directory of a shipped tool. No real one is taken for it, since those are absolute. */
#define EMBEDDED_HOOKS "hooks"

struct embedded_file {
    const char *name; /* the path in the source tree, as "lua/hookperf/init.lua" */
    const char *bytes;
    const char *end;
};

extern const struct embedded_file embedded_files[]; /* ends with a NULL name */

const struct embedded_file *embedded_find(const char *name);

static inline size_t embedded_size(const struct embedded_file *file)
{
    return file->end - file->bytes;
}
