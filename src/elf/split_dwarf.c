#include "elf/split_dwarf.h"

#include <dwarf.h>

#include "base/log.h"

#define INDEX_HEADER_SIZE 16
#define LISTS_HEADER_SIZE 12

void dwarf_package_free(struct dwarf_package *package)
{
    dwarf_sections_free(&package->sections);
    free(package->index.bytes);
}

static void load_package(struct dwarf_package *package, const struct debug_places *places,
                         unsigned parts)
{
    package->was_sought = true;
    array_each (path, &places->paths) {
        AUTO_FREE char *name = xformat("%s.dwp", *path);
        AUTO_ELF_FILE struct elf_file file;

        if (elf_file_open(&file, name) && section_exists(&file, ".debug_cu_index")) {
            package->index = section_read(&file, ".debug_cu_index");
            package->sections = dwarf_sections_read(&file, parts, true);
            return;
        }
    }
}

/* The index is a hash table of ids, their rows, and then a table each of offsets and of sizes. */
static uint64_t find_row(struct section index, uint64_t id)
{
    uint64_t slots = MIN(section_number(index, 12, 4), index.size);

    for (uint64_t i = 0; i < slots; i++) {
        uint64_t slot = (id + i * (id >> 32 | 1)) & (slots - 1);
        uint64_t row = section_number(index, INDEX_HEADER_SIZE + 8 * slots + 4 * slot, 4);

        if (!row || section_number(index, INDEX_HEADER_SIZE + 8 * slot, 8) == id)
            return row;
    }
    return 0;
}

/* The unit's share of each section, which is what its .dwo file held. */
static struct dwarf_sections unpack(const struct dwarf_package *package, uint64_t id)
{
    /* In GNU's version 2 the last number means macros, which have no such section to cut. */
    static const unsigned kinds[DWARF_PARTS] = {
        [DWARF_INFO] = DW_SECT_INFO,
        [DWARF_ABBREV] = DW_SECT_ABBREV,
        [DWARF_STR_OFFSETS] = DW_SECT_STR_OFFSETS,
        [DWARF_RNGLISTS] = DW_SECT_RNGLISTS,
        [DWARF_LOC] = DW_SECT_LOCLISTS,
        [DWARF_LOCLISTS] = DW_SECT_LOCLISTS,
    };
    struct section index = package->index;
    uint64_t columns = MIN(section_number(index, 4, 4), index.size);
    uint64_t rows = section_number(index, 8, 4), row = find_row(index, id);
    uint64_t headings = INDEX_HEADER_SIZE + 12 * section_number(index, 12, 4);
    struct dwarf_sections share = {.is_split = true};

    share.parts[DWARF_STR] = package->sections.parts[DWARF_STR];
    for (uint64_t column = 0; row && column < columns; column++) {
        uint64_t cell = headings + 4 * (row * columns + column);

        for (int part = 0; part < DWARF_PARTS; part++) {
            if (kinds[part] && kinds[part] == section_number(index, headings + 4 * column, 4))
                share.parts[part] =
                    section_slice(package->sections.parts[part], section_number(index, cell, 4),
                                  section_number(index, cell + 4 * rows * columns, 4));
        }
    }
    return share;
}

/* Version 5 has made a standard of each attribute that was GNU's in version 4. */
static Dwarf_Attribute *either(Dwarf_Die *entry, unsigned name, unsigned gnu_name,
                               Dwarf_Attribute *result)
{
    return dwarf_attr(entry, name, result) ?: dwarf_attr(entry, gnu_name, result);
}

static struct section rest_from(struct section whole, Dwarf_Attribute *offset)
{
    Dwarf_Word start = 0;

    dwarf_formudata(offset, &start);
    return section_slice(whole, start, whole.size - start);
}

/* Addresses need relocating, so they stay in the binary. The view gets them as if its own. */
static bool open_unit(struct split_unit *unit, struct dwarf_sections sections, Dwarf_Die *skeleton,
                      const struct dwarf_sections *binary, uint64_t id)
{
    Dwarf_Attribute base;
    uint64_t found;

    sections.parts[DWARF_ADDR] = rest_from(
        binary->parts[DWARF_ADDR], either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base));
    sections.parts[DWARF_RANGES] =
        rest_from(binary->parts[DWARF_RANGES], dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &base));
    unit->range_lists = sections.parts[DWARF_RNGLISTS];
    unit->location_lists = sections.parts[DWARF_LOCLISTS];
    unit->view = dwarf_view_open(&sections);
    for (Dwarf_CU *cu = NULL;
         dwarf_get_units(unit->view.dwarf, cu, &cu, NULL, NULL, &unit->root, NULL) == 0;) {
        if (dwarf_cu_info(cu, NULL, NULL, NULL, NULL, &found, NULL, NULL) == 0 && found == id)
            return true;
    }
    dwarf_view_close(&unit->view);
    return false;
}

static string_list list_files(Dwarf_Die *skeleton, const char *name,
                              const struct debug_places *places)
{
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    AUTO_FREE char *as_built = xformat("%s/%s", *name == '/' ? "" : directory ?: ".", name);
    string_list paths = {0};

    debug_places_resolve(places, as_built, &paths);
    debug_places_resolve(places, name, &paths);
    debug_places_resolve(places, basename(name), &paths);
    return paths;
}

struct split_unit *split_unit_new(Dwarf_Die *skeleton, const struct dwarf_sections *binary,
                                  struct dwarf_package *package, const struct debug_places *places)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
    unsigned parts = binary->wanted & ~DWARF_PART(LINE); /* the skeleton has the lines */
    uint64_t id;

    if (!name || dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL))
        return NULL;

    struct split_unit *unit = xzalloc(sizeof(*unit));
    dwarf_lowpc(skeleton, &unit->base_address);
    if (!package->was_sought)
        load_package(package, places, parts);
    if (open_unit(unit, unpack(package, id), skeleton, binary, id))
        return unit;

    AUTO_STRINGS string_list paths = list_files(skeleton, name, places);
    array_each (path, &paths) {
        AUTO_ELF_FILE struct elf_file file;

        if (!elf_file_open(&file, *path))
            continue;
        unit->sections = dwarf_sections_read(&file, parts, true);
        if (open_unit(unit, unit->sections, skeleton, binary, id))
            return unit;
        dwarf_sections_free(&unit->sections);
    }
    log_detail("no inlined frames from %s: it cannot be found, or is of another build", name);
    free(unit);
    return NULL;
}

void split_unit_free(struct split_unit *unit)
{
    if (!unit)
        return;
    dwarf_view_close(&unit->view);
    dwarf_sections_free(&unit->sections);
    free(unit);
}

static uint64_t place_of_list(struct section lists, uint64_t index)
{
    return LISTS_HEADER_SIZE + section_number(lists, LISTS_HEADER_SIZE + 4 * index, 4);
}

ptrdiff_t split_unit_locations(const struct split_unit *unit, Dwarf_Attribute *list)
{
    Dwarf_Word place;

    if (dwarf_whatform(list) != DW_FORM_loclistx || dwarf_formudata(list, &place))
        return 0;
    return (ptrdiff_t)place_of_list(unit->location_lists, place);
}

/* libdw would start a list at the skeleton's base address, but does not know the skeleton. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *entry, ptrdiff_t offset,
                            Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end)
{
    Dwarf_Attribute list;
    Dwarf_Word place;

    if (offset || dwarf_formudata(dwarf_attr(entry, DW_AT_ranges, &list), &place))
        return dwarf_ranges(entry, offset, base, start, end);
    if (dwarf_whatform(&list) == DW_FORM_rnglistx)
        place = place_of_list(unit->range_lists, place);

    /* Any place but zero can be given as that of a list which is under way. */
    *base = unit->base_address;
    offset = dwarf_ranges(entry, (ptrdiff_t)place, base, start, end);
    if (!*base) {
        *base = unit->base_address;
        *start += *base;
        *end += *base;
    }
    return offset;
}
