/*
 * libdw, over sections that we have read for it. Left to itself it would read and expand every
 * section, of which we need half, and only its newest versions know zstd and package files.
 */
#pragma once

#include <elfutils/libdw.h>

#include "elf/section.h"

enum dwarf_part {
    DWARF_INFO,
    DWARF_ABBREV,
    DWARF_STR,
    DWARF_STR_OFFSETS,
    DWARF_RNGLISTS,
    DWARF_RANGES,
    DWARF_ADDR,
    DWARF_LINE,
    DWARF_LINE_STR,
    DWARF_FRAME,
    DWARF_TYPES,
    DWARF_LOC,
    DWARF_LOCLISTS,
    DWARF_PARTS,
};

/* Sets of parts. */
#define DWARF_PART(name) (1U << DWARF_##name)
#define DWARF_FOR_LINES (DWARF_PART(FRAME) - 1)
#define DWARF_FOR_VALUES \
    (DWARF_FOR_LINES | DWARF_PART(TYPES) | DWARF_PART(LOC) | DWARF_PART(LOCLISTS))

struct dwarf_sections {
    struct section parts[DWARF_PARTS];
    unsigned wanted; /* the set that was looked for */
    bool is_split;   /* they are those of a .dwo or .dwp file */
    unsigned machine;
};

/* Reads those of the set that the file has. */
struct dwarf_sections dwarf_sections_read(const struct elf_file *file, unsigned parts,
                                          bool is_split);
size_t dwarf_sections_size(const struct dwarf_sections *sections);
void dwarf_sections_free(struct dwarf_sections *sections);

/* A zeroed one is closed. */
struct dwarf_view {
    Dwarf *dwarf; /* NULL if the sections hold no DWARF */
    struct elf_file headers;
};

/* The view borrows the bytes of the sections. */
struct dwarf_view dwarf_view_open(const struct dwarf_sections *sections);
void dwarf_view_close(struct dwarf_view *view);
