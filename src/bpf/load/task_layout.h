/* The little about the kernel's types that every run with BPF needs. It is also ffi.cdef text. */
#pragma once

#include "base/ctypes.h"

/* Offsets in `struct task_struct`. Zero for a member that was not found. */
struct hp_task_layout {
    int32_t pid, tgid, comm;
    int32_t compat; /* of 32 bits that have `compat_flag` in a 32-bit call */
    bool is_whole;
};

const struct hp_task_layout *task_layout(void);
