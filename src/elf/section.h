/* The contents of an ELF section, in memory of their own, however the file has compressed them. */
#pragma once

#include "base/memory.h"
#include "elf/file.h"

/* A zeroed one is empty. Release it with free(bytes). */
struct section {
    char *bytes; /* a NUL follows them */
    size_t size;
};

#define AUTO_SECTION AUTO_FREE /* the bytes are the first member */

/* For ".debug_NAME", these also find ".zdebug_NAME". A damaged or changed one reads as empty. */
bool section_exists(const struct elf_file *file, const char *name);
struct section section_read(const struct elf_file *file, const char *name);
/* Any bytes of the file, as they are stored. */
struct section section_read_range(const struct elf_file *file, uint64_t offset, uint64_t size);

/* Borrows a part. It is empty unless it lies wholly inside. */
struct section section_slice(struct section whole, uint64_t offset, uint64_t size);
/* The little-endian number of up to 8 bytes at `offset`; zero if that is outside. */
uint64_t section_number(struct section section, uint64_t offset, size_t size);
