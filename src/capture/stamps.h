/* Notes which version of a file is mapped, where the kernel gives only its inode. */
#pragma once

#include "base/table.h"

/* A zeroed one is empty. */
struct stamps {
    struct table known; /* by a hash of what stat() says */
};

/* As elf/stamp.h has it, for the file that the process mapped at that time. */
uint32_t stamps_find(struct stamps *stamps, int pid, const char *path, uint64_t inode,
                     uint64_t mapped_at);
void stamps_free(struct stamps *stamps);
