#include "elf/debug_frame.h"

struct debug_frame debug_frame_read(const struct elf_file *binary,
                                    const struct debug_places *places)
{
    AUTO_ELF_FILE struct elf_file debug = {0};
    const struct elf_file *file = debug_file_with(binary, places, ".debug_frame", &debug);
    struct debug_frame frame = {0};

    if (file) {
        frame.sections = dwarf_sections_read(file, DWARF_PART(FRAME), false);
        frame.view = dwarf_view_open(&frame.sections);
    }
    return frame;
}

void debug_frame_free(struct debug_frame *frame)
{
    dwarf_view_close(&frame->view);
    dwarf_sections_free(&frame->sections);
}

Dwarf_CFI *debug_frame_rules(const struct debug_frame *frame)
{
    return dwarf_getcfi(frame->view.dwarf);
}
