/* Where .eh_frame says that functions start and end. Stripping a file does not remove that. */
#pragma once

#include "base/memory.h"
#include "elf/file.h"

struct address_range {
    uint64_t start, end;
};

/* Sorted, at the addresses that the file was linked for. */
typedef ARRAY(struct address_range) unwind_ranges;

unwind_ranges unwind_ranges_read(const struct elf_file *file);
/* The range that has the address; else NULL. */
const struct address_range *unwind_ranges_find(const unwind_ranges *ranges, uint64_t address);
/* The same, or else the first that starts after it. */
const struct address_range *unwind_ranges_from(const unwind_ranges *ranges, uint64_t address);
