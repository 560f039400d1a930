#include "probe/binary.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "elf/go_table.h"
#include "elf/section.h"
#include "probe/abi.h"
#include "probe/root.h"
#include "probe/search.h"

#define LARGEST_FUNCTION (16 << 20)
/* In .go.buildinfo. The flag dates from Go 1.18, as does the use of registers on arm64. */
#define GO_FLAGS_OFFSET 15
#define GO_FLAG_INLINE_VERSION 2

/* Of aliases, that with the fewest underscores comes first. */
static int compare_functions(const void *left, const void *right)
{
    const struct function *a = left, *b = right;

    return COMPARE(a->address, b->address) ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
                                           ?: strcmp(a->name, b->name);
}

/* A probe cannot be set up without these, so it waits for them. */
static bool download_debug_file(struct binary *binary, const char *section, struct elf_file *debug)
{
    store_download(binary->places.store, DOWNLOAD_DEBUG_FILE, &binary->file.build_id,
                   basename(binary->path), debug);
    if (!section_exists(debug, section))
        elf_file_close(debug);
    return debug->elf;
}

static void add_symbols(struct binary *binary)
{
    struct symbol_files *others = &binary->symbol_files;

    *others = symbol_files_open(&binary->file, &binary->places);
    if (others->lacks_symtab && !go_built(&binary->file))
        download_debug_file(binary, ".symtab", &others->debug);
    elf_symbols_read(others->debug.elf ? &others->debug : &binary->file, ".symtab",
                     &binary->symbols);
    if (!binary->symbols.count) {
        elf_symbols_read(&binary->file, ".dynsym", &binary->symbols);
        elf_symbols_read(&others->mini, ".symtab", &binary->symbols);
    }
    array_each (symbol, &binary->symbols) {
        const GElf_Sym *entry = &symbol->entry;
        unsigned type = GELF_ST_TYPE(entry->st_info);

        if (symbol->is_code && type != STT_OBJECT)
            array_push(&binary->functions,
                       (struct function){symbol->name, entry->st_value, entry->st_size,
                                         .is_global = GELF_ST_BIND(entry->st_info) != STB_LOCAL,
                                         .is_chooser = type == STT_GNU_IFUNC});
    }
}

/* The entries of the PLT, and Go's functions as its own table names them. */
static void add_others(struct binary *binary)
{
    struct go_table *table = go_table_new(&binary->file);

    if (table)
        go_table_add_symbols(table, &binary->others);
    go_table_free(table);
    elf_symbols_add_plt(&binary->others, &binary->file, &(struct symtab){0});
    array_each (symbol, &binary->others.symbols) {
        array_push(&binary->functions,
                   (struct function){.name = binary->others.names.bytes + symbol->name,
                                     symbol->start,
                                     symbol->size});
    }
}

/* Go's names start with a package, and only the C of cgo has unwind tables in .eh_frame. */
static void mark_go(struct binary *binary)
{
    AUTO_SECTION struct section info = section_read(&binary->file, ".go.buildinfo");

    binary->is_go = true;
    binary->has_go_registers = section_number(info, GO_FLAGS_OFFSET, 1) & GO_FLAG_INLINE_VERSION;
    binary->ranges = unwind_ranges_read(&binary->file);
    array_each (function, &binary->functions) {
        function->is_go =
            strchr(function->name, '.') && !unwind_ranges_find(&binary->ranges, function->address);
    }
}

static void list_code_segments(struct binary *binary)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            array_push(&binary->code_segments, segment);
    }
}

static int open_file(struct binary *binary, const char *route)
{
    GElf_Ehdr header;

    errno = EISDIR; /* for all that is there but is no file */

    AUTO_CLOSE int fd = file_open_regular(route);
    if (fd < 0)
        return fail("cannot open %s: %m; name an executable or a library", binary->path);
    if (!elf_file_open(&binary->file, route) || !gelf_getehdr(binary->file.elf, &header) ||
        header.e_type == ET_REL)
        return fail("%s is not an executable or a library; for a script, probe its interpreter",
                    binary->path);
    if (gelf_getclass(binary->file.elf) != ELFCLASS64)
        return fail("%s is a 32-bit program; only 64-bit ones can be probed", binary->path);
    if (header.e_machine != ABI_MACHINE)
        return fail("%s is for another kind of processor; name a program that runs here",
                    binary->path);
    return 0;
}

int binary_open_by_route(struct binary *binary, const char *route, const char *path,
                         const char *root)
{
    static const bool must_not_wait = false;
    string_list roots = {0};

    *binary = (struct binary){.path = xstrdup(path), .root = xstrdup(root)};
    if (open_file(binary, route))
        return -1;

    AUTO_FREE char *real_path = root_real_path(OWN_ROOT, route);
    if (*root)
        array_push(&roots, xstrdup(root));
    array_push(&roots, xstrdup(OWN_ROOT));
    binary->places =
        debug_places_new(real_path ?: binary->path, roots, store_new(NULL, &must_not_wait));
    list_code_segments(binary);
    add_symbols(binary);
    add_others(binary);
    array_sort(&binary->functions, compare_functions);
    if (go_built(&binary->file) || section_exists(&binary->file, ".gopclntab"))
        mark_go(binary);
    return 0;
}

int binary_open(struct binary *binary, const char *name)
{
    AUTO_FREE char *path = search_by_name(OWN_ROOT, name);

    *binary = (struct binary){0};
    return path ? binary_open_by_route(binary, path, path, OWN_ROOT) : -1;
}

/* A definition in tracefs has no way to quote a path. */
char *binary_route(const struct binary *binary)
{
    const char *path = binary->places.path;

    return !strpbrk(path, " \t\n#") && file_is_open_as(path, binary->file.fd)
               ? xstrdup(path)
               : xformat("/proc/self/fd/%d", binary->file.fd);
}

void binary_close(struct binary *binary)
{
    dwarf_types_free(binary->types);
    debug_info_free(binary->debug_info);
    debug_frame_free(&binary->debug_frame);
    dwarf_cfi_end(binary->eh_frame);
    array_free(&binary->symbols);
    symbol_files_close(&binary->symbol_files);
    if (binary->places.store)
        store_free(binary->places.store);
    debug_places_free(&binary->places);
    elf_file_close(&binary->file);
    array_free(&binary->code_segments);
    array_free(&binary->functions);
    symtab_free(&binary->others);
    array_free(&binary->ranges);
    array_free(&binary->relocations);
    free(binary->landings.bits);
    free(binary->path);
    free(binary->root);
}

const struct function *binary_function_at(const struct binary *binary, uint64_t address)
{
    const struct function *first = binary->functions.items;
    size_t end = array_partition(function, &binary->functions, function->address <= address);

    for (size_t i = end; i-- && first[i].address == first[end - 1].address;) {
        if (address - first[i].address < first[i].size)
            return &first[i];
    }
    return end && first[end - 1].address == address ? &first[end - 1] : NULL;
}

struct address_range binary_bounds(struct binary *binary, uint64_t address)
{
    const struct function *function = binary_function_at(binary, address);

    if (function && function->size)
        return (struct address_range){function->address, function->address + function->size};
    if (!binary->ranges.count)
        binary->ranges = unwind_ranges_read(&binary->file);

    const struct address_range *range = unwind_ranges_find(&binary->ranges, address);
    return range ? *range : (struct address_range){0};
}

bool binary_is_go_at(const struct binary *binary, uint64_t address)
{
    const struct function *function = binary_function_at(binary, address);

    return function && function->is_go;
}

bool function_is_cold(const struct function *function)
{
    const char *ending = strstr(function->name, ".cold");

    return ending && strchr(".", ending[strlen(".cold")]) && !function->is_go;
}

/* A file's local symbols follow the symbol that names the file. */
uint64_t binary_find_variable(const struct binary *binary, const char *name, uint64_t user)
{
    uint64_t any = 0, in_file = 0, beside_user = 0;
    bool file_has_user = false;
    int matches = 0;

    array_each (known, &binary->symbols) {
        GElf_Sym symbol = known->entry;
        uint64_t address = symbol.st_value;

        if (GELF_ST_TYPE(symbol.st_info) == STT_TLS)
            continue;
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE || GELF_ST_BIND(symbol.st_info) != STB_LOCAL)
            in_file = 0, file_has_user = false;
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && user - address < symbol.st_size)
            file_has_user = true;
        if (strcmp(known->name, name) == 0)
            any = in_file = address, matches++;
        if (file_has_user && in_file)
            beside_user = in_file;
    }
    return matches == 1 ? any : beside_user;
}

int binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *offset)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
            *offset = address - segment.p_vaddr + segment.p_offset;
            return 0;
        }
    }
    return fail("%s has nothing at 0x%" PRIx64 "; name the program itself, not its debug file, "
                "and addresses as `nm` shows them",
                binary->path, address);
}

bool binary_maps_twice(const struct binary *binary, uint64_t address)
{
    uint64_t offset = UINT64_MAX, page_size = getpagesize();
    GElf_Phdr segment;

    binary_file_offset(binary, address, &offset);
    for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) &&
            segment.p_vaddr + segment.p_memsz <= address &&
            offset < ALIGN_UP(segment.p_offset + segment.p_filesz, page_size))
            return true;
    }
    return false;
}

bool binary_read(const struct binary *binary, struct address_range range, struct buffer *bytes)
{
    size_t size = range.end - range.start;
    uint64_t offset = 0;

    return size <= LARGEST_FUNCTION && binary_file_offset(binary, range.start, &offset) == 0 &&
           pread(binary->file.fd, buffer_extend(bytes, size), size, (off_t)offset) ==
               (ssize_t)size &&
           !elf_file_has_changed(&binary->file);
}

Dwarf_Frame *binary_frame_rules(struct binary *binary, uint64_t address)
{
    Dwarf_Frame *rules;

    if (!binary->eh_frame)
        binary->eh_frame = dwarf_getcfi_elf(binary->file.elf);
    if (dwarf_cfi_addrframe(binary->eh_frame, address, &rules) == 0)
        return rules;
    if (!binary->has_read_debug_frame)
        binary->debug_frame = debug_frame_read(&binary->file, &binary->places);
    binary->has_read_debug_frame = true;
    return dwarf_cfi_addrframe(debug_frame_rules(&binary->debug_frame), address, &rules) ? NULL
                                                                                         : rules;
}

struct debug_info *binary_debug_info(struct binary *binary)
{
    if (binary->has_read_dwarf)
        return binary->debug_info;
    binary->has_read_dwarf = true;

    AUTO_ELF_FILE struct elf_file debug = {0};
    const struct elf_file *file =
        debug_file_with(&binary->file, &binary->places, ".debug_info", &debug);

    if (file || download_debug_file(binary, ".debug_info", &debug))
        debug_info_open(file ?: &debug, &binary->places, DWARF_FOR_VALUES, &binary->debug_info);
    if (binary->debug_info)
        binary->types = dwarf_types_new(binary->debug_info);
    return binary->debug_info;
}

const struct hp_type *binary_find_type(struct binary *binary, const char *text, uint64_t user,
                                       bool *is_ambiguous)
{
    const char *name = type_without_keyword(text);
    struct type_search search = {.wanted.typed = name, .is_tag = name != text};
    Dwarf_Die function;

    if (!binary_debug_info(binary)) {
        fail("%s has no debugging information, so no type '%s'; build it with -g, or install its "
             "debug file",
             binary->path, text);
        return NULL;
    }
    if (debug_info_function(binary->debug_info, user, &function))
        dwarf_diecu(&function, &search.first_unit, NULL, NULL);

    const struct hp_type *type = dwarf_types_find(binary->types, &search);
    if (!type)
        fail("%s: the debugging information has no type '%s'%s", binary->path, text,
             search.wanted.hint);
    *is_ambiguous = search.is_ambiguous;
    return type;
}
