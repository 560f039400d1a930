/*
 * What tells apart the versions of a file that has no GNU build id, when one is written over
 * another. It is a hash of Go's build id, or else of the file's size and time.
 */
#pragma once

#include "elf/file.h"

#define STAMP_NONE 0
#define STAMP_OVERWRITTEN UINT32_MAX /* of a version that was gone before it could be looked at */

uint32_t stamp_of(const struct elf_file *file);

/* Whether the contents decide it, so that a copy of the file has it too. */
bool stamp_is_portable(uint32_t stamp);

/* A record of a mapping has it in the half of the inode's generation that the kernel leaves zero.
 */
static inline uint32_t stamp_in(uint64_t generation)
{
    return generation >> 32;
}

static inline uint64_t stamp_added(uint64_t generation, uint32_t stamp)
{
    return generation | (uint64_t)stamp << 32;
}
