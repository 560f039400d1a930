/* Finding the very file that was recorded, and its separate debug file. */
#pragma once

#include "elf/debug_file.h"
#include "symbols/sources.h"

#define VDSO_NAME "[vdso]"

struct search {
    const struct symbol_sources *sources;
    struct store *store;
    const struct dso *dso;
    struct process process;        /* one that mapped it, and may see files that we do not */
    uint64_t map_offset, map_size; /* of its mapping there */
    bool may_download;
};

/* For the kernel's image, this finds vmlinux. A debug file may stand in for a missing binary. */
bool search_binary(const struct search *search, struct elf_file *file);
struct debug_places search_debug_places(const struct search *search);

/* Opens the file, if debuginfod has given it. Returns whether it is worth asking again later. */
bool search_download(const struct search *search, enum download_kind kind,
                     const struct build_id *id, struct elf_file *file);

/* The size of the pages in which the mapping is just that segment; zero if it is not. */
uint64_t search_fit(const struct search *search, const GElf_Phdr *segment);
