/* Go, and C built without unwind tables, have the rules for their frames only in .debug_frame. */
#pragma once

#include "elf/debug_file.h"
#include "elf/dwarf_view.h"

/* A zeroed one has no rules. */
struct debug_frame {
    struct dwarf_sections sections;
    struct dwarf_view view;
};

/* That of the binary, or else of its debug file. */
struct debug_frame debug_frame_read(const struct elf_file *binary,
                                    const struct debug_places *places);
void debug_frame_free(struct debug_frame *frame);

/* NULL if there are none. */
Dwarf_CFI *debug_frame_rules(const struct debug_frame *frame);
