#include "symbols/elf_symbols.h"

#include <gelf.h>
#include <string.h>

#include "base/files.h"

typedef ARRAY(GElf_Phdr) segment_list;

static segment_list code_segments(Elf *elf)
{
    segment_list segments = {0};
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            array_push(&segments, segment);
    }
    return segments;
}

/* Among aliases perf prefers a sized, then a strong, a global, a plain and a long name. */
static uint32_t rank_of(const GElf_Sym *symbol, const char *name)
{
    uint32_t binding = GELF_ST_BIND(symbol->st_info);
    uint32_t underscores = MIN(strspn(name, "_"), 255);

    return (symbol->st_size != 0) << 26 | (binding != STB_WEAK) << 25 |
           (binding == STB_GLOBAL) << 24 | (255 - underscores) << 16 | MIN(strlen(name), 65535);
}

static void add_symbols(struct symtab *symtab, Elf *elf, Elf_Scn *section, size_t names,
                        const segment_list *segments)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        unsigned type = GELF_ST_TYPE(symbol.st_info);
        const char *name = elf_strptr(elf, names, symbol.st_name);

        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF || !name)
            continue;
        array_each (segment, segments) {
            if (symbol.st_value - segment->p_vaddr < segment->p_filesz)
                symtab_add(symtab, name,
                           (struct symbol){
                               .start = symbol.st_value - segment->p_vaddr + segment->p_offset,
                               .size = symbol.st_size,
                               .rank = rank_of(&symbol, name),
                           });
        }
    }
}

static void add_all_symbols(struct symtab *symtab, Elf *elf)
{
    segment_list segments = code_segments(elf);
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            add_symbols(symtab, elf, section, header.sh_link, &segments);
    }
    array_free(&segments);
}

void elf_symbols_load(struct symtab *symtab, const struct dso *dso)
{
    uint64_t inode;
    AUTO_CLOSE int fd = dso->path[0] == '/' ? open_regular_file(dso->path, &inode) : -1;

    if (fd < 0)
        return;
    elf_version(EV_CURRENT);

    /* Read, not mapped: a build that truncates the file must not become our SIGBUS. */
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    struct build_id found = build_id_of_elf(elf);
    bool recorded_one = dso->build_id.size ? build_id_equal(&found, &dso->build_id)
                                           : !dso->inode || dso->inode == inode;

    if (recorded_one)
        add_all_symbols(symtab, elf);
    elf_end(elf);
    symtab_sort(symtab);
}
