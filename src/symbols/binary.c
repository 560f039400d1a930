#include "symbols/binary.h"

#include "elf/debug_info.h"
#include "elf/dwarf_view.h"
#include "elf/symbols.h"
#include "elf/unwind_ranges.h"

/* A part that is read from the file. If that is missing, another process may yet lead to it. */
struct part {
    bool loaded;
    uint32_t missing_for; /* the serial of the last process that did not */
};

struct binary {
    ARRAY(GElf_Phdr) segments;

    struct part names;
    struct symtab functions, plt;

    struct part frames;
    struct elf_file file;
    Dwarf_CFI *eh_frame;

    struct part debug_frames;
    struct dwarf_sections debug_frame;
    struct dwarf_view debug_frame_view;

    struct part source;
    struct build_id build_id;
    unwind_ranges ranges;
    struct debug_info *debug_info;
    struct table places; /* by offset */

    struct table rules; /* by offset */
};

/* Stands for NULL in the table of rules. */
static char no_rule;

struct binary *binary_new(void)
{
    return xzalloc(sizeof(struct binary));
}

void binary_free(void *object)
{
    struct binary *binary = object;

    table_each (slot, &binary->rules) {
        if (slot->value != &no_rule)
            free(slot->value);
    }
    table_free(&binary->rules);
    table_free_values(&binary->places);
    debug_info_free(binary->debug_info);
    array_free(&binary->ranges);
    dwarf_view_close(&binary->debug_frame_view);
    dwarf_sections_free(&binary->debug_frame);
    dwarf_cfi_end(binary->eh_frame);
    elf_file_close(&binary->file);
    symtab_free(&binary->plt);
    symtab_free(&binary->functions);
    array_free(&binary->segments);
    free(binary);
}

/* True, with the file open, if the part is to be read now. */
static bool begin_part(struct binary *binary, struct part *part, const struct search *search,
                       struct elf_file *file)
{
    GElf_Phdr segment;

    if (part->loaded || part->missing_for == search->process.serial ||
        (part->missing_for && !search->sources->live))
        return false;
    if (!search_binary(search, file)) {
        part->missing_for = search->process.serial;
        return false;
    }
    part->loaded = true;
    binary->segments.count = 0;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            array_push(&binary->segments, segment);
    }
    return true;
}

static bool linked_address(const struct binary *binary, uint64_t offset, uint64_t *address)
{
    array_each (segment, &binary->segments) {
        if (offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

static void load_names(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};
    AUTO_ELF_FILE struct elf_file debug = {0};
    GElf_Shdr header;

    if (!begin_part(binary, &binary->names, search, &file))
        return;
    if (!elf_file_section(&file, ".symtab", &header) &&
        search_debug_file(search, &file, ".symtab", &debug))
        elf_symbols_add(&binary->functions, &debug);
    elf_symbols_add(&binary->functions, &file);
    symtab_sort(&binary->functions, UINT64_MAX);
    elf_symbols_add_plt(&binary->plt, &file, &binary->functions);
    symtab_sort(&binary->plt, 0);
}

struct name binary_name(struct binary *binary, const struct search *search, uint64_t offset)
{
    uint64_t address;

    if (!binary->names.loaded)
        load_names(binary, search);
    if (!linked_address(binary, offset, &address))
        return (struct name){0};

    struct name name = symtab_find(&binary->plt, address);
    return name.text ? name : symtab_find(&binary->functions, address);
}

/* Unless the open binary has the section, this opens a debug file that does in its place. */
static bool turn_to(const struct search *search, struct elf_file *file, const char *section)
{
    struct elf_file debug;

    if (section_exists(file, section))
        return true;
    search_debug_file(search, file, section, &debug);
    elf_file_close(file);
    *file = debug;
    return file->elf;
}

static void load_source(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    if (!begin_part(binary, &binary->source, search, &file))
        return;
    binary->build_id = file.build_id;
    binary->ranges = unwind_ranges_read(&file);
    if (turn_to(search, &file, ".debug_info"))
        binary->debug_info = debug_info_new(&file, search_debug_places(search, &file));
}

static const char *mangled_name(struct binary *binary, uint64_t address)
{
    struct symtab *table = symtab_symbol(&binary->plt, address) ? &binary->plt : &binary->functions;
    const struct symbol *symbol = symtab_symbol(table, address);

    return symbol ? symtab_mangled_name(table, symbol) : NULL;
}

const struct place *binary_place(struct binary *binary, const struct search *search,
                                 struct string_pool *names, uint64_t offset)
{
    struct place *place = table_get(&binary->places, offset);
    AUTO_ARRAY source_frames frames = {0};
    uint64_t address;

    if (place)
        return place;
    load_names(binary, search);
    load_source(binary, search);
    if (!binary->source.loaded || !linked_address(binary, offset, &address))
        return NULL;
    if (binary->debug_info)
        debug_info_find(binary->debug_info, address, &frames);
    place = place_new(&frames, mangled_name(binary, address), names);

    const struct address_range *range = unwind_ranges_find(&binary->ranges, address);
    place->has_unwind_range = range && range->start <= address;
    place->unwind_start = place->has_unwind_range ? offset - (address - range->start) : 0;
    if (binary->build_id.size)
        place->build_id = string_pool_intern(names, build_id_text(&binary->build_id).text);
    table_put(&binary->places, offset, place);
    return place;
}

/* Go, and C built without unwind tables, have only .debug_frame. */
static Dwarf_CFI *debug_frame(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    if (begin_part(binary, &binary->debug_frames, search, &file) &&
        turn_to(search, &file, ".debug_frame")) {
        binary->debug_frame = dwarf_sections_read(&file, DWARF_FRAME, DWARF_FRAME, false);
        binary->debug_frame_view = dwarf_view_open(&binary->debug_frame);
    }
    return dwarf_getcfi(binary->debug_frame_view.dwarf);
}

const struct cfi_rule *binary_rule(struct binary *binary, const struct search *search,
                                   uint64_t offset, const struct arch_registers *arch)
{
    void *rule = table_get(&binary->rules, offset);
    uint64_t address;

    if (rule)
        return rule == &no_rule ? NULL : rule;
    if (begin_part(binary, &binary->frames, search, &binary->file)) {
        binary->eh_frame = dwarf_getcfi_elf(binary->file.elf);
        elf_file_detach(&binary->file);
    }
    if (!binary->frames.loaded || !linked_address(binary, offset, &address))
        return NULL;
    rule = cfi_rule_new(binary->eh_frame, address, arch)
               ?: cfi_rule_new(debug_frame(binary, search), address, arch);
    table_put(&binary->rules, offset, rule ?: &no_rule);
    return rule;
}
