#include "elf/dwarf_view.h"

#include <stddef.h>
#include <stdio.h>

#define NAME_SIZE 24

static const char *const part_names[DWARF_PARTS] = {
    [DWARF_INFO] = "info",         [DWARF_ABBREV] = "abbrev",
    [DWARF_STR] = "str",           [DWARF_STR_OFFSETS] = "str_offsets",
    [DWARF_RNGLISTS] = "rnglists", [DWARF_RANGES] = "ranges",
    [DWARF_ADDR] = "addr",         [DWARF_LINE] = "line",
    [DWARF_LINE_STR] = "line_str", [DWARF_FRAME] = "frame",
    [DWARF_TYPES] = "types",       [DWARF_LOC] = "loc",
    [DWARF_LOCLISTS] = "loclists",
};

static void write_name(char name[NAME_SIZE], enum dwarf_part part, bool is_split)
{
    snprintf(name, NAME_SIZE, ".debug_%s%s", part_names[part], is_split ? ".dwo" : "");
}

struct dwarf_sections dwarf_sections_read(const struct elf_file *file, unsigned parts,
                                          bool is_split)
{
    struct dwarf_sections sections = {
        .wanted = parts, .is_split = is_split, .machine = file->machine};
    char name[NAME_SIZE];

    for (int part = 0; part < DWARF_PARTS; part++) {
        write_name(name, part, is_split);
        if (parts >> part & 1)
            sections.parts[part] = section_read(file, name);
    }
    return sections;
}

size_t dwarf_sections_size(const struct dwarf_sections *sections)
{
    size_t size = 0;

    for (int part = 0; part < DWARF_PARTS; part++)
        size += sections->parts[part].size;
    return size;
}

void dwarf_sections_free(struct dwarf_sections *sections)
{
    for (int part = 0; part < DWARF_PARTS; part++)
        free(sections->parts[part].bytes);
    *sections = (struct dwarf_sections){0};
}

/* An ELF file with a section of one byte for each part. */
struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr null, strings, parts[DWARF_PARTS];
    char names[DWARF_PARTS + 1][NAME_SIZE];
};

static void open_headers(struct elf_file *file, const struct dwarf_sections *sections)
{
    struct headers image = {
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                             EV_CURRENT},
                 .e_machine = sections->machine,
                 .e_shoff = offsetof(struct headers, null),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = DWARF_PARTS + 2,
                 .e_shstrndx = 1},
        .strings = {.sh_type = SHT_STRTAB,
                    .sh_offset = offsetof(struct headers, names),
                    .sh_size = sizeof(image.names)},
    };

    for (int part = 0; part < DWARF_PARTS; part++) {
        write_name(image.names[part + 1], part, sections->is_split);
        image.parts[part] =
            (Elf64_Shdr){.sh_name = (part + 1) * NAME_SIZE, .sh_type = SHT_PROGBITS, .sh_size = 1};
    }
    elf_file_open_image(file, &image, sizeof(image));
}

static void point_at(Elf_Data *data, struct section contents)
{
    if (data) {
        data->d_buf = contents.bytes;
        data->d_size = contents.size;
    }
}

struct dwarf_view dwarf_view_open(const struct dwarf_sections *sections)
{
    struct dwarf_view view;

    open_headers(&view.headers, sections);
    for (int part = 0; part < DWARF_PARTS; part++) {
        Elf_Scn *section = elf_getscn(view.headers.elf, part + 2);

        /* Older versions of libdw ask for the first, and newer ones for the second. */
        point_at(elf_getdata(section, NULL), sections->parts[part]);
        point_at(elf_rawdata(section, NULL), sections->parts[part]);
    }
    view.dwarf = dwarf_begin_elf(view.headers.elf, DWARF_C_READ, NULL);
    return view;
}

void dwarf_view_close(struct dwarf_view *view)
{
    dwarf_end(view->dwarf);
    elf_file_close(&view->headers);
    view->dwarf = NULL;
}
