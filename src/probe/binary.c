#include "probe/binary.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "elf/build_id.h"
#include "elf/debug_file.h"
#include "elf/go_table.h"
#include "elf/section.h"
#include "elf/symbols.h"
#include "probe/abi.h"

#define LARGEST_FUNCTION (16 << 20)
/* In .go.buildinfo. The flag dates from Go 1.18, as does the use of registers on arm64. */
#define GO_FLAGS_OFFSET 15
#define GO_FLAG_INLINE_VERSION 2

/* For libdwfl, so that probes and names agree on the debug file. */
static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word checksum,
                           char **found_path)
{
    AUTO_ELF_FILE struct elf_file file = {0};
    AUTO_ELF_FILE struct elf_file debug = {0};
    AUTO_FREE char *real_path = realpath(path, NULL);
    const string_list roots = {(char *[]){""}, 1, 1};

    (void)module, (void)context, (void)name, (void)base;
    /* It also asks for the file that dwz shares between binaries, which libdw finds by itself. */
    if (!real_path || !elf_file_open(&file, real_path) ||
        strcmp(link ?: "", dwelf_elf_gnu_debuglink(file.elf, &checksum) ?: "") != 0)
        return -1;
    *found_path = debug_file_find(&file, real_path, &roots, ".debug_info", &debug)
                      ?: debug_file_find(&file, real_path, &roots, ".symtab", &debug);
    return *found_path ? open_regular_file(*found_path, &(uint64_t){0}) : -1;
}

/* Of aliases, that with the fewest underscores comes first. */
static int compare_functions(const void *left, const void *right)
{
    const struct function *a = left, *b = right;

    return COMPARE(a->address, b->address) ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
                                           ?: strcmp(a->name, b->name);
}

/* Assembly often has mere labels. Those with a dollar sign mark Arm's kinds of code. */
static bool is_label(const GElf_Sym *symbol, const char *name, Elf *elf)
{
    GElf_Shdr section;

    return GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE && *name && *name != '$' &&
           gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) &&
           (section.sh_flags & SHF_EXECINSTR) &&
           symbol->st_value - section.sh_addr < section.sh_size;
}

static void add_symbols(struct binary *binary)
{
    for (int i = 1, count = dwfl_module_getsymtab(binary->module); i < count; i++) {
        GElf_Sym symbol = {0};
        GElf_Addr address;
        Elf *elf;
        const char *name =
            dwfl_module_getsym_info(binary->module, i, &symbol, &address, NULL, &elf, NULL);
        unsigned type = GELF_ST_TYPE(symbol.st_info);

        if (name && symbol.st_shndx != SHN_UNDEF &&
            (type == STT_FUNC || type == STT_GNU_IFUNC || is_label(&symbol, name, elf)))
            array_push(&binary->functions,
                       (struct function){name, address, symbol.st_size,
                                         .is_global = GELF_ST_BIND(symbol.st_info) != STB_LOCAL,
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
        const struct address_range *range = unwind_ranges_find(&binary->ranges, function->address);

        function->is_go =
            strchr(function->name, '.') && (!range || range->start > function->address);
    }
}

int binary_open(struct binary *binary, const char *name)
{
    static const Dwfl_Callbacks callbacks = {
        .find_elf = dwfl_build_id_find_elf,
        .find_debuginfo = find_debug_file,
        .section_address = dwfl_offline_section_address,
    };
    uint64_t inode;
    Dwarf_Addr bias;
    GElf_Ehdr header;

    *binary = (struct binary){.path = binary_search_path(name)};
    if (!binary->path)
        return -1;
    errno = EISDIR; /* for all that is there but is no file */

    AUTO_CLOSE int fd = open_regular_file(binary->path, &inode);
    if (fd < 0)
        return fail("cannot open %s: %m; name an executable or a library", binary->path);
    binary->session = dwfl_begin(&callbacks);
    binary->module = dwfl_report_elf(binary->session, name, binary->path, -1, 0, true);
    dwfl_report_end(binary->session, NULL, NULL);
    binary->elf = binary->module ? dwfl_module_getelf(binary->module, &bias) : NULL;
    if (!gelf_getehdr(binary->elf, &header) || header.e_type == ET_REL)
        return fail("%s is not an executable or a library; for a script, probe its interpreter",
                    binary->path);
    if (gelf_getclass(binary->elf) != ELFCLASS64)
        return fail("%s is a 32-bit program; only 64-bit ones can be probed", binary->path);
    if (header.e_machine != ABI_MACHINE || !elf_file_open(&binary->file, binary->path))
        return fail("%s is for another kind of processor; name a program that runs here",
                    binary->path);
    add_symbols(binary);
    add_others(binary);
    array_sort(&binary->functions, compare_functions);
    if (go_built(&binary->file) || section_exists(&binary->file, ".gopclntab"))
        mark_go(binary);
    return 0;
}

void binary_close(struct binary *binary)
{
    dwfl_end(binary->session);
    elf_file_close(&binary->file);
    array_free(&binary->functions);
    symtab_free(&binary->others);
    array_free(&binary->ranges);
    array_free(&binary->relocations);
    free(binary->path);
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
    return range && range->start <= address ? *range : (struct address_range){0};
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

    for (int i = 1, count = dwfl_module_getsymtab(binary->module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *known =
            dwfl_module_getsym_info(binary->module, i, &symbol, &address, NULL, NULL, NULL);

        if (!known || symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) == STT_TLS)
            continue;
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE || GELF_ST_BIND(symbol.st_info) != STB_LOCAL)
            in_file = 0, file_has_user = false;
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && user - address < symbol.st_size)
            file_has_user = true;
        if (strcmp(known, name) == 0)
            any = in_file = address, matches++;
        if (file_has_user && in_file)
            beside_user = in_file;
    }
    return matches == 1 ? any : beside_user;
}

int binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *offset)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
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
    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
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
           pread(binary->file.fd, buffer_extend(bytes, size), size, (off_t)offset) == (ssize_t)size;
}

Dwarf *binary_dwarf(const struct binary *binary, uint64_t *bias)
{
    *bias = 0;
    return dwfl_module_getdwarf(binary->module, bias);
}
