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
    DWARF_PARTS,
};

struct dwarf_sections {
    struct section parts[DWARF_PARTS];
    bool is_split; /* they are those of a .dwo or .dwp file */
    unsigned machine;
};

/* Reads the parts from `first` to `last` that the file has. */
struct dwarf_sections dwarf_sections_read(const struct elf_file *file, enum dwarf_part first,
                                          enum dwarf_part last, bool is_split);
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
