#include "probe/globals.h"

#include <unistd.h>

#include "elf/demangle.h"
#include "elf/kallsyms.h"
#include "probe/linkage.h"
#include "types/kernel.h"

/* Beyond the kernel's own variables for each CPU, and far short of any module's memory. */
#define ROOM_FOR_MODULES (1 << 20)

struct kernel_survey {
    uint64_t address, text, cpu_offsets, per_cpu_start, per_cpu_end;
    int matches;
    bool is_in_module;
};

static struct kernel_survey survey_kernel(struct suggestion *wanted)
{
    AUTO_KALLSYMS struct kallsyms_reader symbols = kallsyms_open(RUNNING_KALLSYMS);
    struct kernel_survey survey = {0};

    symbols.with_data = true;
    while (kallsyms_next(&symbols)) {
        bool is_in_module = strchr(symbols.name, '\t');

        *strchrnul(symbols.name, '\t') = '\0';
        suggestion_consider(wanted, symbols.name);
        if (strcmp(symbols.name, wanted->typed) == 0) {
            survey.matches += !survey.matches || survey.address != symbols.address;
            survey.address = symbols.address;
            survey.is_in_module = is_in_module;
        }
        if (strcmp(symbols.name, "_stext") == 0)
            survey.text = symbols.address;
        else if (strcmp(symbols.name, "__per_cpu_offset") == 0)
            survey.cpu_offsets = symbols.address;
        else if (strcmp(symbols.name, "__per_cpu_start") == 0)
            survey.per_cpu_start = symbols.address;
        else if (strcmp(symbols.name, "__per_cpu_end") == 0)
            survey.per_cpu_end = symbols.address;
    }
    return survey;
}

int global_of_kernel(struct kernel_types *types, const char *name, struct hp_global *global)
{
    struct suggestion wanted = {.typed = name};
    struct kernel_survey survey = survey_kernel(&wanted);
    uint64_t per_cpu_size =
        survey.per_cpu_end - survey.per_cpu_start + (survey.is_in_module ? ROOM_FOR_MODULES : 0);
    bool is_per_cpu = survey.address - survey.per_cpu_start < per_cpu_size;

    if (!survey.text)
        return fail("%s", kallsyms_why_hidden());
    if (!survey.cpu_offsets && (!survey.matches || is_per_cpu))
        return fail("this kernel does not list its variables, so '%s' cannot be found; it needs "
                    "CONFIG_KALLSYMS_ALL",
                    name);
    if (!survey.matches)
        return fail("the kernel has no variable '%s'%s", name, wanted.hint);
    if (survey.matches > 1)
        return fail("the kernel has %d different variables called '%s'; give hp.cast the address "
                    "of one from /proc/kallsyms",
                    survey.matches, name);
    *global = (struct hp_global){
        .address = survey.address,
        .type = kernel_types_find(types, name, BTF_KINDS(VAR)).type,
        .cpu_offsets = is_per_cpu ? survey.cpu_offsets : 0,
    };
    return 0;
}

/* A symbol may have a version after its name, and one of C++ or Rust is mangled. */
static bool is_called(const struct elf_symbol *symbol, struct suggestion *wanted)
{
    AUTO_FREE char *plain = xstrndup(symbol->name, strcspn(symbol->name, "@"));
    AUTO_FREE char *readable = demangle_name(plain);

    suggestion_consider(wanted, readable ?: plain);
    return strcmp(plain, wanted->typed) == 0 || strcmp(readable ?: plain, wanted->typed) == 0;
}

/* A public one comes before those that are private to a source file. */
static const GElf_Sym *find_symbol(const struct binary *binary, const char *name)
{
    struct suggestion wanted = {.typed = name};
    const GElf_Sym *found = NULL;
    bool is_ambiguous = false;

    array_each (symbol, &binary->symbols) {
        const GElf_Sym *entry = &symbol->entry;
        unsigned type = GELF_ST_TYPE(entry->st_info);
        bool is_public = GELF_ST_BIND(entry->st_info) != STB_LOCAL;

        if ((type != STT_OBJECT && type != STT_TLS) || !is_called(symbol, &wanted))
            continue;
        if (!found || (is_public && GELF_ST_BIND(found->st_info) == STB_LOCAL))
            found = entry, is_ambiguous = false;
        else if (found->st_value != entry->st_value)
            is_ambiguous |= is_public || GELF_ST_BIND(found->st_info) == STB_LOCAL;
    }
    if (!found)
        fail("%s has no variable '%s'%s%s", binary->path, name, wanted.hint,
             binary->symbol_files.lacks_symtab ? "; it is stripped, so install its debug file"
                                               : "");
    else if (is_ambiguous)
        fail(
            "%s has several variables called '%s', and which source file's is meant cannot be told",
            binary->path, name);
    else if (GELF_ST_TYPE(found->st_info) == STT_TLS)
        fail("'%s' is thread-local, and only a variable that all threads share can be found", name);
    else
        return found;
    return NULL;
}

int global_of_binary(struct binary *binary, const char *name, struct hp_global *global)
{
    const GElf_Sym *symbol = find_symbol(binary, name);
    const GElf_Phdr *code = binary->code_segments.items;

    if (!symbol)
        return -1;
    if (!code)
        return fail("%s has no code, by which a process's copy of it could be found", binary->path);

    uint64_t slot = linkage_slot_of_variable(binary, symbol->st_value);
    *global = (struct hp_global){
        .address = slot ?: symbol->st_value,
        .type = binary_debug_info(binary)
                    ? dwarf_type_of_variable(binary->types, name, symbol->st_value)
                    : NULL,
        .is_indirect = slot,
        .inode = binary->file.inode,
        .file_size = binary->file.size,
        .code_address = code->p_vaddr,
        .code_offset = code->p_offset,
        .code_size = code->p_filesz,
        .page_size = getpagesize(),
    };
    return 0;
}
