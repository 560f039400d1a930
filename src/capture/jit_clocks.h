/*
 * A runtime in a time namespace dates its jitdump by another clock than the samples have. The
 * difference goes into the record that maps the file, as its offset, so that replay knows it too.
 */
#pragma once

#include "base/ctypes.h"

/* The offset to record for a mapping of that process. */
uint64_t jit_clocks_offset(int pid, const char *path, uint64_t file_offset);

/* Puts it into the kernel's records, which is best done at once, while the process is there. */
void jit_clocks_note(char *records, const char *end);
