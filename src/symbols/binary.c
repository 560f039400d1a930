#include "symbols/binary.h"

#include "base/log.h"
#include "base/own_code.h"
#include "base/text.h"
#include "elf/debug_frame.h"
#include "elf/debug_info.h"
#include "elf/go_table.h"
#include "elf/symbols.h"
#include "elf/unwind_ranges.h"
#include "symbols/binary_file.h"

#define TYPICAL_ENTRY_SIZE 256 /* of a place or a rule, with its slot */

struct binary {
    struct binary_file file;
    struct part layout; /* only the segments */

    struct part names;
    struct symtab functions, plt, downloaded;
    bool lacks_symbols; /* and debuginfod may yet supply them */

    struct part exports, index;
    struct table by_name; /* of GElf_Sym, by the hash of the name */

    struct part data;
    struct symtab variables;

    struct part frames;
    struct elf_file frames_file;
    Dwarf_CFI *eh_frame;
    bool is_go;

    struct part debug_frames;
    struct debug_frame debug_frame;

    struct part outline;
    unwind_ranges ranges;

    struct part source;
    struct debug_info *debug_info;
    struct go_table *go_table;
    bool awaits_dwarf;
    struct elf_file dwarf_file; /* open only meanwhile */
    struct table places;        /* by offset and detail */

    struct table rules; /* by offset */
};

/* Stands for NULL in the table of rules. */
static char no_rule;

struct binary *binary_new(size_t *held_files)
{
    struct binary *binary = xzalloc(sizeof(*binary));

    binary->file.held = (struct held_file){.fd = -1, .count = held_files};
    return binary;
}

size_t binary_size(const void *object)
{
    const struct binary *binary = object;

    return symtab_size(&binary->functions) + symtab_size(&binary->downloaded) +
           symtab_size(&binary->variables) + dwarf_sections_size(&binary->debug_frame.sections) +
           debug_info_size(binary->debug_info) + go_table_size(binary->go_table) +
           (binary->places.count + binary->rules.count) * TYPICAL_ENTRY_SIZE;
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
    elf_file_close(&binary->dwarf_file);
    go_table_free(binary->go_table);
    debug_info_free(binary->debug_info);
    array_free(&binary->ranges);
    debug_frame_free(&binary->debug_frame);
    dwarf_cfi_end(binary->eh_frame);
    elf_file_close(&binary->frames_file);
    symtab_free(&binary->downloaded);
    symtab_free(&binary->variables);
    table_free_values(&binary->by_name);
    symtab_free(&binary->plt);
    symtab_free(&binary->functions);
    binary_file_free(&binary->file);
    free(binary);
}

static void add_go_names(struct symtab *functions, const struct elf_file *file)
{
    struct go_table *go_table = go_table_new(file);

    if (go_table)
        go_table_add_symbols(go_table, functions);
    else if (go_built(file) && section_exists(file, ".text"))
        log_notice("%s is stripped, and from a version of Go whose tables hookperf does not know, "
                   "so its functions have no names; build it without -ldflags=-s",
                   file->path);
    go_table_free(go_table);
}

static void load_names(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    if (!binary_file_open(&binary->file, &binary->names, search, &file))
        return;

    ONE_OFF_WORK;
    AUTO_DEBUG_PLACES struct debug_places places = search_debug_places(search);
    struct symbol_files others = symbol_files_open(&file, &places);

    binary->lacks_symbols = others.lacks_symtab;
    elf_symbols_add(&binary->functions, &others.debug);
    elf_symbols_add(&binary->functions, &file);
    elf_symbols_add(&binary->functions, &others.mini);
    symbol_files_close(&others);
    if (binary->lacks_symbols)
        add_go_names(&binary->functions, &file);
    symtab_sort(&binary->functions, UINT64_MAX);
    if (binary->lacks_symbols)
        elf_symbols_limit(&binary->functions, &file);
    elf_symbols_add_plt(&binary->plt, &file, &binary->functions);
    symtab_sort(&binary->plt, 0);
    if (search->sources->live && !binary->source.loaded)
        held_file_take(&binary->file.held, &file);
}

static void download_names(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file debug;

    binary->lacks_symbols =
        search_download(search, DOWNLOAD_DEBUG_FILE, &binary->file.build_id, &debug);
    if (section_exists(&debug, ".symtab")) {
        elf_symbols_add(&binary->downloaded, &debug);
        symtab_sort(&binary->downloaded, UINT64_MAX);
        table_free_values(&binary->places);
    }
}

/* A name that the file gives is kept, so that it does not depend on when a download ends. */
static struct symtab *table_with(struct binary *binary, const struct search *search,
                                 uint64_t address)
{
    if (symtab_symbol(&binary->plt, address))
        return &binary->plt;
    if ((!binary->lacks_symbols && !binary->downloaded.symbols.count) ||
        symtab_symbol(&binary->functions, address))
        return &binary->functions;
    if (binary->lacks_symbols)
        download_names(binary, search);
    return &binary->downloaded;
}

struct name binary_name(struct binary *binary, const struct search *search, uint64_t offset)
{
    uint64_t address;

    if (!binary->names.loaded)
        load_names(binary, search);
    if (!binary_file_address(&binary->file, offset, &address))
        return (struct name){0};
    return symtab_find(table_with(binary, search, address), address);
}

static void load_variables(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    if (!binary_file_open(&binary->file, &binary->data, search, &file))
        return;

    ONE_OFF_WORK;
    AUTO_DEBUG_PLACES struct debug_places places = search_debug_places(search);
    struct symbol_files others = symbol_files_open(&file, &places);

    elf_symbols_add_variables(&binary->variables, &others.debug);
    elf_symbols_add_variables(&binary->variables, &file);
    symbol_files_close(&others);
    symtab_sort(&binary->variables, 0);
}

static const struct binary_file *layout_of(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    /* Any part brings it along, and the file may have gone since. */
    if (!binary->file.segments.count)
        binary_file_open(&binary->file, &binary->layout, search, &file);
    return &binary->file;
}

uint64_t binary_mapped_address(struct binary *binary, const struct search *search)
{
    return binary_file_mapped_address(layout_of(binary, search), search);
}

uint64_t binary_first_address(struct binary *binary, const struct search *search)
{
    return layout_of(binary, search)->first_address;
}

struct name binary_variable(struct binary *binary, const struct search *search, uint64_t distance)
{
    load_variables(binary, search);
    return symtab_find(&binary->variables, binary_mapped_address(binary, search) + distance);
}

static void index_symbols(struct binary *binary, const struct elf_file *file, const char *table)
{
    AUTO_ARRAY elf_symbol_list symbols = {0};

    elf_symbols_read(file, table, &symbols);
    array_each (symbol, &symbols) {
        uint64_t hash = hash_bytes(0, symbol->name, strlen(symbol->name));

        if (!table_get(&binary->by_name, hash))
            table_put(&binary->by_name, hash,
                      memcpy(xzalloc(sizeof(GElf_Sym)), &symbol->entry, sizeof(GElf_Sym)));
    }
}

static const GElf_Sym *symbol_in(struct binary *binary, const struct search *search,
                                 struct part *part, const char *table, const char *name)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    if (binary_file_open(&binary->file, part, search, &file))
        index_symbols(binary, &file, table);
    return table_get(&binary->by_name, hash_bytes(0, name, strlen(name)));
}

/* The second table is the larger, and a short script would not wait for it. */
const GElf_Sym *binary_symbol(struct binary *binary, const struct search *search, const char *name)
{
    return symbol_in(binary, search, &binary->exports, ".dynsym", name)
               ?: symbol_in(binary, search, &binary->index, ".symtab", name);
}

static void load_outline(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    if (binary_file_open(&binary->file, &binary->outline, search, &file)) {
        ONE_OFF_WORK;
        binary->ranges = unwind_ranges_read(&file);
    }
}

static void load_source(struct binary *binary, const struct search *search)
{
    struct elf_file *file = &binary->dwarf_file;

    if (!binary_file_open(&binary->file, &binary->source, search, file))
        return;

    ONE_OFF_WORK;
    held_file_let_go(&binary->file.held);
    if (!section_exists(file, ".debug_info")) {
        AUTO_DEBUG_PLACES struct debug_places places = search_debug_places(search);
        AUTO_ELF_FILE struct elf_file stripped = *file;

        binary->go_table = go_table_new(&stripped);
        debug_file_open(&stripped, &places, ".debug_info", file);
    }
    binary->awaits_dwarf = file->elf || !binary->go_table;
}

/* It may take two downloads, and is tried again until neither is under way. */
static void load_dwarf(struct binary *binary, const struct search *search)
{
    struct elf_file *file = &binary->dwarf_file;
    AUTO_DEBUG_PLACES struct debug_places places = search_debug_places(search);

    if (!file->elf && search_download(search, DOWNLOAD_DEBUG_FILE, &binary->file.build_id, file))
        return;

    ONE_OFF_WORK;
    if (file->elf && debug_info_open(file, &places, DWARF_FOR_LINES, &binary->debug_info))
        return;
    elf_file_close(file);
    binary->awaits_dwarf = false;
    table_free_values(&binary->places);
}

static const char *mangled_name(struct binary *binary, const struct search *search,
                                uint64_t address)
{
    struct symtab *table = table_with(binary, search, address);
    const struct symbol *symbol = symtab_symbol(table, address);

    return symbol ? symtab_mangled_name(table, symbol) : NULL;
}

const struct place *binary_place(struct binary *binary, const struct search *search,
                                 struct wording *wording, uint64_t offset, enum hp_detail detail)
{
    bool with_calls = detail != HP_FUNCTIONS;

    load_names(binary, search);
    load_outline(binary, search);
    if (with_calls)
        load_source(binary, search);
    if (with_calls && binary->awaits_dwarf)
        load_dwarf(binary, search);

    struct place *place = table_get(&binary->places, HP_DETAILS * offset + detail);
    AUTO_ARRAY source_frames frames = {0};
    uint64_t address;

    if (place || !(with_calls ? binary->source : binary->outline).loaded ||
        !binary_file_address(&binary->file, offset, &address))
        return place;

    ONE_OFF_WORK;
    if (with_calls && binary->debug_info)
        debug_info_find(binary->debug_info, address, detail == HP_SOURCE, &frames);
    else if (with_calls && binary->go_table)
        go_table_find(binary->go_table, address, &frames);
    place = place_new(&frames, mangled_name(binary, search, address), wording);
    place->is_provisional = with_calls && binary->awaits_dwarf;

    const struct address_range *range = unwind_ranges_find(&binary->ranges, address);
    place->has_unwind_range = range;
    place->unwind_start = range ? offset - (address - range->start) : 0;
    if (binary->file.build_id.size)
        place->build_id =
            string_pool_intern(&wording->strings, build_id_text(&binary->file.build_id).text);
    table_put(&binary->places, HP_DETAILS * offset + detail, place);
    return place;
}

static Dwarf_CFI *debug_frame(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    if (binary_file_open(&binary->file, &binary->debug_frames, search, &file)) {
        AUTO_DEBUG_PLACES struct debug_places places = search_debug_places(search);

        binary->debug_frame = debug_frame_read(&file, &places);
    }
    return debug_frame_rules(&binary->debug_frame);
}

static const char *function_at(struct binary *binary, const struct search *search, uint64_t address)
{
    load_names(binary, search);
    return mangled_name(binary, search, address) ?: "";
}

/* That of the vDSO on aarch64, musl's and Go's. */
static bool returns_from_signal(const char *function)
{
    return strcmp(function, "__kernel_rt_sigreturn") == 0 ||
           strcmp(function, "__restore_rt") == 0 || starts_with(function, "runtime.sigreturn");
}

static struct cfi_rule *new_rule(struct binary *binary, const struct search *search,
                                 uint64_t address, const struct arch_registers *arch)
{
    ONE_OFF_WORK;
    struct cfi_rule *rule = cfi_rule_new(binary->eh_frame, address, arch);

    if (rule)
        return rule;
    /* A handler returns to its first instruction, so the place of the call is just before. */
    if (returns_from_signal(function_at(binary, search, address + 1)))
        return cfi_rule_new_for_sigreturn(arch);
    if (binary->is_go && go_starts_stack(function_at(binary, search, address)))
        return cfi_rule_new_for_root();
    if (binary->is_go && go_switches_stacks(function_at(binary, search, address)))
        return NULL;
    rule = cfi_rule_new(debug_frame(binary, search), address, arch);
    /* The C in such a program has .eh_frame. */
    return rule && binary->is_go ? cfi_rule_for_go(rule, arch) : rule;
}

const struct cfi_rule *binary_rule(struct binary *binary, const struct search *search,
                                   uint64_t offset, const struct arch_registers *arch)
{
    void *rule = table_get(&binary->rules, offset);
    uint64_t address;

    if (rule)
        return rule == &no_rule ? NULL : rule;
    if (binary_file_open(&binary->file, &binary->frames, search, &binary->frames_file)) {
        binary->eh_frame = dwarf_getcfi_elf(binary->frames_file.elf);
        binary->is_go = go_built(&binary->frames_file);
        elf_file_detach(&binary->frames_file);
    }
    if (!binary->frames.loaded || !binary_file_address(&binary->file, offset, &address))
        return NULL;
    rule = new_rule(binary, search, address, arch);
    table_put(&binary->rules, offset, rule ?: &no_rule);
    return rule;
}
