/* The file behind a binary: opening it for each part that is read, and where its code lies. */
#pragma once

#include "symbols/search.h"

/* A part that is read from the file. If that is missing, another process may yet lead to it. */
struct part {
    bool loaded, was_missing;
    uint32_t missing_for; /* the serial of the last process that did not */
};

/* A file with lines in it, kept open until they are wanted: it may be deleted before then. */
struct held_file {
    int fd; /* negative when there is none */
    struct timespec modified;
    size_t *count;
};

/* It starts zeroed, but for `held`. All else is known once a part has been opened. */
struct binary_file {
    struct held_file held;
    ARRAY(GElf_Phdr) segments; /* of code */
    uint64_t first_address;    /* as it was linked */
    struct build_id build_id;
};

void binary_file_free(struct binary_file *own);

/* True, with `file` open, if the part is to be read now. */
bool binary_file_open(struct binary_file *own, struct part *part, const struct search *search,
                      struct elf_file *file);

/* The address for which the code at that offset was linked. */
bool binary_file_address(const struct binary_file *own, uint64_t offset, uint64_t *address);
/* Likewise for the start of the search's mapping; else zero. */
uint64_t binary_file_mapped_address(const struct binary_file *own, const struct search *search);

/* Has no effect if the file has no lines, or too many are held. */
void held_file_take(struct held_file *held, const struct elf_file *file);
void held_file_let_go(struct held_file *held);
