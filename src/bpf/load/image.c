#include "bpf/load/image.h"

#include <gelf.h>
#include <string.h>

#include "base/error.h"

static bool is_named(Elf *elf, size_t string_table, size_t offset, const char *wanted)
{
    const char *name = elf_strptr(elf, string_table, offset);

    return name && strcmp(name, wanted) == 0;
}

static bool code_refers_to(Elf *elf, Elf_Scn *relocations, const char *name)
{
    GElf_Shdr header, patched, symbol_table;
    GElf_Rel relocation;
    GElf_Sym symbol;

    if (!gelf_getshdr(relocations, &header) || header.sh_type != SHT_REL ||
        !gelf_getshdr(elf_getscn(elf, header.sh_info), &patched) ||
        !gelf_getshdr(elf_getscn(elf, header.sh_link), &symbol_table) ||
        !(patched.sh_flags & SHF_EXECINSTR))
        return false;

    Elf_Data *entries = elf_getdata(relocations, NULL);
    Elf_Data *symbols = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
    for (int i = 0; gelf_getrel(entries, i, &relocation); i++) {
        if (gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) &&
            is_named(elf, symbol_table.sh_link, symbol.st_name, name))
            return true;
    }
    return false;
}

static int inspect(Elf *elf, struct image_facts *facts)
{
    GElf_Ehdr file;
    size_t names;

    if (!gelf_getehdr(elf, &file) || file.e_machine != EM_BPF || elf_getshdrstrndx(elf, &names))
        return fail("it is not a BPF object; name a .c file, or the output of "
                    "`clang -target bpf -O2 -g -c`");
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (gelf_getshdr(section, &header) && is_named(elf, names, header.sh_name, "maps"))
            return fail("SEC(\"maps\") is the legacy way to define a map; write it as\n"
                        "  struct {\n"
                        "      __uint(type, BPF_MAP_TYPE_HASH);\n"
                        "      __uint(max_entries, 1024);\n"
                        "      __type(key, __u32);\n"
                        "      __type(value, __u64);\n"
                        "  } NAME SEC(\".maps\");");
        facts->asks_for_target |= code_refers_to(elf, section, "hp_target_scope");
    }
    return 0;
}

int image_inspect(void *image, size_t size, struct image_facts *facts)
{
    *facts = (struct image_facts){0};
    elf_version(EV_CURRENT);

    Elf *elf = elf_memory(image, size);
    int result = inspect(elf, facts);
    elf_end(elf);
    return result;
}
