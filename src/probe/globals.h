/* Where a variable of the kernel or of a binary is. This header is also ffi.cdef text. */
#pragma once

#include "types/surface.h"

struct hp_global {
    uint64_t address;           /* in a binary, the one that it was linked for */
    const struct hp_type *type; /* NULL when it is not known */

    /* Not zero if each CPU has its own: the array of what each adds to the address. */
    uint64_t cpu_offsets;

    /* `address` is that of a pointer to it, since the program may have taken a copy to use. */
    bool is_indirect;
    /* What tells the file, and a mapping of its first executable segment. */
    uint64_t inode, file_size;
    uint64_t code_address, code_offset, code_size;
    uint32_t page_size;
};

#ifndef HP_CDEF
struct binary;
struct kernel_types;

int global_of_kernel(struct kernel_types *types, const char *name, struct hp_global *global);
int global_of_binary(struct binary *binary, const char *name, struct hp_global *global);
#endif
