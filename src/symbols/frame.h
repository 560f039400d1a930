/* An address with its names. Lua reads these in place, so this header is also ffi.cdef text. */
#pragma once

#include "base/ctypes.h"

/* The strings last as long as the run. */
struct hp_frame {
    uint64_t addr;
    uint64_t offset;    /* in the symbol; without one, in the dso's file */
    const char *symbol; /* NULL when unknown */
    const char *dso;    /* likewise */
    uint32_t key; /* equal in frames that are sure to be equal; zero where that is not known */
    bool kernel;
};

struct hp_frames {
    const struct hp_frame *items;
    int32_t count;
};
