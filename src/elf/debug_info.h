/* Lines and inlined calls from DWARF. A unit, and then a function, is indexed when first needed. */
#pragma once

#include "elf/debug_file.h"
#include "elf/source.h"

struct debug_info;

/*
 * Reads what it needs of the file and of the one that it shares, which may be closed. It takes over
 * `places`. NULL if the DWARF is unusable.
 */
struct debug_info *debug_info_new(const struct elf_file *file, const struct elf_file *shared,
                                  struct debug_places places);
void debug_info_free(struct debug_info *info);
/* The bytes of the sections that it has read. `info` may be NULL. */
size_t debug_info_size(const struct debug_info *info);

/* Appends nothing for an address that no unit covers. The strings last as long as `info`. */
void debug_info_find(struct debug_info *info, uint64_t address, source_frames *frames);
