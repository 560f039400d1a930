/*
 * A runtime in a time namespace dates its jitdump by another clock than the samples have. The
 * difference goes into the record that maps the file, as its offset, so that replay knows it too.
 */
#pragma once

#include "base/ctypes.h"

/* The offset to record for a mapping of that process. */
uint64_t jit_clocks_offset(int pid, const char *path, uint64_t file_offset);
