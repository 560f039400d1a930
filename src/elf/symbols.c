#include "elf/symbols.h"

#include "base/arch.h"
#include "base/table.h"
#include "elf/mini_debug.h"
#include "elf/unwind_ranges.h"

/* PLT entries are 8, 16 or 24 bytes long, and the section does not always say which. */
#define PLT_ALIGNMENT 8
#define PLT_USUAL_SIZE 16

static bool is_code(Elf *elf, const GElf_Sym *symbol, const char *name)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    unsigned visibility = GELF_ST_VISIBILITY(symbol->st_other);
    GElf_Shdr section;

    if (!*name || symbol->st_shndx == SHN_ABS)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;

    /* Assembly often has mere labels. Those with a dollar sign mark Arm's kinds of code. */
    bool label = type == STT_NOTYPE && *name != '$' && visibility != STV_HIDDEN &&
                 visibility != STV_INTERNAL;

    return (label || type == STT_OBJECT) &&
           gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) &&
           (section.sh_flags & SHF_EXECINSTR);
}

static enum binding binding_of(const GElf_Sym *symbol)
{
    unsigned binding = GELF_ST_BIND(symbol->st_info);

    if (binding == STB_GLOBAL)
        return BINDING_GLOBAL;
    return binding == STB_WEAK ? BINDING_WEAK : BINDING_LOCAL;
}

struct symbol_files symbol_files_open(const struct elf_file *binary,
                                      const struct debug_places *places)
{
    struct symbol_files files = {0};

    files.lacks_symtab = !debug_file_with(binary, places, ".symtab", &files.debug);
    if (files.lacks_symtab)
        mini_debug_open(binary, &files.mini);
    return files;
}

void symbol_files_close(struct symbol_files *files)
{
    elf_file_close(&files->debug);
    elf_file_close(&files->mini);
}

void elf_symbols_read(const struct elf_file *file, const char *table, elf_symbol_list *symbols)
{
    GElf_Shdr header = {0};
    Elf_Data *data = elf_getdata(elf_file_section(file, table, &header), NULL);
    size_t before = symbols->count;
    GElf_Sym entry;

    for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
        const char *name = elf_strptr(file->elf, header.sh_link, entry.st_name);

        if (name && entry.st_shndx != SHN_UNDEF)
            array_push(symbols, (struct elf_symbol){name, entry, is_code(file->elf, &entry, name)});
    }
    if (data && elf_file_has_changed(file))
        symbols->count = before;
}

void elf_symbols_add(struct symtab *symtab, const struct elf_file *file)
{
    AUTO_ARRAY elf_symbol_list symbols = {0};

    elf_symbols_read(file, ".symtab", &symbols);
    elf_symbols_read(file, ".dynsym", &symbols);
    array_each (symbol, &symbols) {
        if (symbol->is_code)
            symtab_add(symtab, symbol->name,
                       (struct symbol){
                           .start = arch_function_start(file->machine, symbol->entry.st_value),
                           .size = symbol->entry.st_size,
                           .binding = binding_of(&symbol->entry),
                       });
    }
}

void elf_symbols_add_variables(struct symtab *symtab, const struct elf_file *file)
{
    AUTO_ARRAY elf_symbol_list symbols = {0};

    elf_symbols_read(file, ".symtab", &symbols);
    elf_symbols_read(file, ".dynsym", &symbols);
    array_each (symbol, &symbols) {
        const GElf_Sym *entry = &symbol->entry;

        if (GELF_ST_TYPE(entry->st_info) == STT_OBJECT && entry->st_size)
            symtab_add(
                symtab, symbol->name,
                (struct symbol){entry->st_value, entry->st_size, .binding = binding_of(entry)});
    }
}

uint64_t elf_symbol_address(const struct elf_file *file, const char *name)
{
    AUTO_ARRAY elf_symbol_list symbols = {0};

    elf_symbols_read(file, ".symtab", &symbols);
    array_each (symbol, &symbols) {
        if (strcmp(symbol->name, name) == 0)
            return symbol->entry.st_value;
    }
    return 0;
}

/* Whether the compiler wrote unwind tables, so that code without a range is likely assembly. */
static bool are_functions_covered(const struct symtab *symtab, const unwind_ranges *ranges)
{
    size_t sized = 0, covered = 0;

    array_each (symbol, &symtab->symbols) {
        sized += !symbol->is_size_guessed;
        covered += !symbol->is_size_guessed && unwind_ranges_find(ranges, symbol->start);
    }
    return 2 * covered > sized;
}

void elf_symbols_limit(struct symtab *symtab, const struct elf_file *file)
{
    bool has_guess = false;

    array_each (symbol, &symtab->symbols)
        has_guess |= symbol->is_size_guessed && symbol->size;
    if (!has_guess)
        return;

    AUTO_ARRAY unwind_ranges ranges = unwind_ranges_read(file);
    bool trusts_gaps = are_functions_covered(symtab, &ranges);

    array_each (symbol, &symtab->symbols) {
        const struct address_range *range = unwind_ranges_from(&ranges, symbol->start);
        uint64_t end = symbol->start + 1;

        if (range && range->start <= symbol->start)
            end = range->end;
        else if (trusts_gaps)
            end = range ? range->start : UINT64_MAX;
        if (symbol->is_size_guessed)
            symbol->size = MIN(symbol->size, end - symbol->start);
    }
}

/* Fills `by_slot` with a struct symbol for each entry, by the GOT slot that it jumps through. */
static void find_plt_entries(const struct elf_file *file, const char *section,
                             struct table *by_slot)
{
    GElf_Shdr header = {0};
    const Elf_Data *data = elf_getdata(elf_file_section(file, section, &header), NULL);

    for (size_t at = 0; data && data->d_buf && at < data->d_size; at += PLT_ALIGNMENT) {
        size_t size = MIN(MAX(header.sh_entsize, PLT_USUAL_SIZE), data->d_size - at);
        uint64_t start = header.sh_addr + at;
        uint64_t slot = arch_plt_slot(file->machine, (uint8_t *)data->d_buf + at, size, start);

        if (slot && !table_get(by_slot, slot)) {
            struct symbol *entry = xzalloc(sizeof(*entry));

            *entry = (struct symbol){.start = start, .size = size};
            table_put(by_slot, slot, entry);
        }
    }
}

/* What the loader puts into a slot: a symbol, or what one of the file's own resolvers picks. */
static const char *target_of(Elf *elf, size_t table, const GElf_Rela *relocation,
                             struct symtab *functions)
{
    Elf_Scn *section = elf_getscn(elf, table);
    int index = (int)GELF_R_SYM(relocation->r_info);
    GElf_Shdr header;
    GElf_Sym symbol;

    if (index == STN_UNDEF)
        return symtab_find(functions, relocation->r_addend).text;
    if (!gelf_getshdr(section, &header) || !gelf_getsym(elf_getdata(section, NULL), index, &symbol))
        return NULL;
    return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static void name_plt_entries(struct symtab *plt, const struct elf_file *file, const char *section,
                             const struct table *by_slot, struct symtab *functions)
{
    GElf_Shdr header = {0};
    Elf_Data *data = elf_getdata(elf_file_section(file, section, &header), NULL);
    GElf_Rela relocation;

    for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
        const struct symbol *entry = table_get(by_slot, relocation.r_offset);
        const char *target =
            entry ? target_of(file->elf, header.sh_link, &relocation, functions) : NULL;

        if (target) {
            AUTO_FREE char *name = xformat("%s@plt", target);

            symtab_add(plt, name, *entry);
        }
    }
}

void elf_symbols_add_plt(struct symtab *plt, const struct elf_file *file, struct symtab *functions)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct table by_slot = {0};

    for (size_t i = 0; i < COUNT_OF(sections); i++)
        find_plt_entries(file, sections[i], &by_slot);
    name_plt_entries(plt, file, ".rela.plt", &by_slot, functions);
    if (plt->symbols.count < by_slot.count)
        name_plt_entries(plt, file, ".rela.dyn", &by_slot, functions);
    table_free_values(&by_slot);
}
