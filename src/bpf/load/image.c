#include "bpf/load/image.h"

#include <string.h>

#include "base/error.h"
#include "elf/file.h"

static void inspect_relocations(Elf *elf, Elf_Scn *relocations, const Elf_Scn *maps,
                                struct image_facts *facts)
{
    GElf_Shdr header, patched, symbol_table;
    GElf_Rel relocation;
    GElf_Sym symbol;

    if (!gelf_getshdr(relocations, &header) || header.sh_type != SHT_REL ||
        !gelf_getshdr(elf_getscn(elf, header.sh_info), &patched) ||
        !gelf_getshdr(elf_getscn(elf, header.sh_link), &symbol_table))
        return;

    Elf_Data *entries = elf_getdata(relocations, NULL);
    Elf_Data *symbols = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
    for (int i = 0; gelf_getrel(entries, i, &relocation); i++) {
        if (!gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            continue;

        const char *name = elf_strptr(elf, symbol_table.sh_link, symbol.st_name) ?: "";
        if (patched.sh_flags & SHF_EXECINSTR)
            facts->asks_for_target |= strcmp(name, "hp_target_scope") == 0;
        else if (elf_getscn(elf, header.sh_info) == maps &&
                 GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
            array_push(&facts->tail_call_targets, xstrdup(name));
    }
}

int image_inspect(void *image, size_t size, struct image_facts *facts)
{
    AUTO_ELF_FILE struct elf_file file;
    GElf_Shdr header;

    *facts = (struct image_facts){0};
    if (!elf_file_open_image(&file, image, size) || file.machine != EM_BPF)
        return fail("it is not a BPF object; name a .c file, or the output of "
                    "`clang -target bpf -O2 -g -c`");
    if (elf_file_section(&file, "maps", &header))
        return fail("SEC(\"maps\") is the legacy way to define a map; write it as\n"
                    "  struct {\n"
                    "      __uint(type, BPF_MAP_TYPE_HASH);\n"
                    "      __uint(max_entries, 1024);\n"
                    "      __type(key, __u32);\n"
                    "      __type(value, __u64);\n"
                    "  } NAME SEC(\".maps\");");

    const Elf_Scn *maps = elf_file_section(&file, ".maps", &header);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file.elf, section));)
        inspect_relocations(file.elf, section, maps, facts);
    return 0;
}
