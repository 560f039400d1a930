#include "probe/binary.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <inttypes.h>
#include <libiberty/demangle.h>

#include "base/files.h"
#include "base/text.h"
#include "elf/build_id.h"
#include "elf/debug_file.h"

#define MOST_NAMES_LISTED 12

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
    return 0;
}

void binary_close(struct binary *binary)
{
    dwfl_end(binary->session);
    free(binary->path);
}

struct definition {
    const char *name;
    uint64_t address;
    int type;
};

typedef ARRAY(struct definition) definition_list;

static definition_list list_definitions(const struct binary *binary)
{
    definition_list definitions = {0};

    for (int i = 1, count = dwfl_module_getsymtab(binary->module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(binary->module, i, &symbol, &address, NULL, NULL, NULL);

        if (name && symbol.st_shndx != SHN_UNDEF)
            array_push(&definitions,
                       (struct definition){name, address, GELF_ST_TYPE(symbol.st_info)});
    }
    return definitions;
}

/* Without its version, its parameters, or the ending of a clone. NULL if it is no entry point. */
static char *source_name(const struct definition *symbol)
{
    const char *name = symbol->name;
    bool is_old_version = strchr(name, '@') && !strstr(name, "@@");

    if ((symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC) || is_old_version ||
        strstr(name, ".cold") || strstr(name, ".part."))
        return NULL;

    size_t length = strcspn(name, "@");
    const char *endings[] = {".constprop.", ".isra.", ".lto_priv.", ".llvm."};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *ending = strstr(name, endings[i]);

        length = ending ? MIN(length, (size_t)(ending - name)) : length;
    }

    AUTO_FREE char *bare = xstrndup(name, length);
    return (starts_with(bare, "_Z") ? cplus_demangle_v3(bare, DMGL_NO_OPTS) : NULL)
               ?: xstrdup(bare);
}

static int fail_function(const struct binary *binary, const definition_list *symbols,
                         const char *name)
{
    AUTO_BUFFER struct buffer names = {0};
    struct suggestion suggestion = {.typed = name};
    size_t count = 0;

    array_each (symbol, symbols) {
        AUTO_FREE char *known = source_name(symbol);

        if (!known)
            continue;
        suggestion_consider(&suggestion, known);
        if (count++ < MOST_NAMES_LISTED)
            buffer_printf(&names, "%s%.100s", names.size ? ", " : "", known);
    }
    if (!count)
        return fail("%s has no symbols; install its debug file, or give an address", binary->path);
    return fail("%s has no function '%s'%s; it may be inlined, or in a library. The functions are: "
                "%s%s",
                binary->path, name, suggestion.hint, names.bytes,
                count > MOST_NAMES_LISTED ? ", and more that `nm` lists" : "");
}

static void add_entry(entry_points *found, const struct definition *symbol)
{
    array_each (entry, found) {
        if (entry->address == symbol->address)
            return;
    }
    array_push(found,
               (struct entry_point){
                   .address = symbol->address,
                   .is_clone = strstr(symbol->name, ".constprop.") ||
                               strstr(symbol->name, ".isra.") || strstr(symbol->name, ".part."),
               });
}

int binary_find_function(const struct binary *binary, const char *name, entry_points *found)
{
    AUTO_ARRAY definition_list symbols = list_definitions(binary);
    uint64_t address = 0;
    int result = 0;

    if (starts_with(name, "0x") && parse_unsigned(name, &address) == 0)
        array_push(found, (struct entry_point){.address = address});
    array_each (symbol, &symbols) {
        AUTO_FREE char *known = source_name(symbol);

        if (strcmp(known ?: "", name) != 0 && strcmp(symbol->name, name) != 0)
            continue;
        if (symbol->type == STT_GNU_IFUNC)
            result = fail("'%s' in %s only chooses among variants when the program starts; probe "
                          "the variant, which its debug file names",
                          name, binary->path);
        else if (symbol->type == STT_FUNC)
            add_entry(found, symbol);
    }
    if (result == 0 && !found->count)
        result = fail_function(binary, &symbols, name);
    return result;
}

uint64_t binary_find_variable(const struct binary *binary, const char *name)
{
    AUTO_ARRAY definition_list symbols = list_definitions(binary);
    uint64_t address = 0;
    int matches = 0;

    array_each (symbol, &symbols) {
        if (symbol->type == STT_OBJECT && strcmp(symbol->name, name) == 0) {
            address = symbol->address;
            matches++;
        }
    }
    return matches == 1 ? address : 0;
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

Dwarf *binary_dwarf(const struct binary *binary, uint64_t *bias)
{
    *bias = 0;
    return dwfl_module_getdwarf(binary->module, bias);
}
