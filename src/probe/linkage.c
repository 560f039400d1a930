#include "probe/linkage.h"

#include "base/text.h"
#include "probe/abi.h"

static const char *section_at(const struct binary *binary, uint64_t address)
{
    size_t names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(binary->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
            (header.sh_flags & SHF_ALLOC) && address - header.sh_addr < header.sh_size)
            return elf_strptr(binary->elf, names, header.sh_name) ?: "";
    }
    return "";
}

bool linkage_is_stub(const struct binary *binary, uint64_t address)
{
    const char *section = section_at(binary, address);

    return starts_with(section, ".plt") || starts_with(section, ".iplt");
}

/*
 * A library calls its own functions through the PLT. Another library may replace those, but where
 * exceptions are thrown that is the smaller risk. Allocators are replaced all the time.
 */
uint64_t linkage_follow_stub(const struct binary *binary, uint64_t address)
{
    const struct function *stub = binary_function_at(binary, address);

    if (!stub || !binary->throws || starts_with(stub->name, "_Zn") ||
        starts_with(stub->name, "_Zd"))
        return 0;

    AUTO_FREE char *name = xstrndup(stub->name, strcspn(stub->name, "@"));
    array_each (function, &binary->functions) {
        if (function->is_global && !function->is_chooser && strcmp(function->name, name) == 0)
            return function->address;
    }
    return 0;
}

static bool find_relocation(Elf *elf, uint64_t slot, GElf_Rela *relocation)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;

        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; gelf_getrela(data, i, relocation); i++) {
            if (relocation->r_offset == slot)
                return true;
        }
    }
    return false;
}

/* Rust calls the functions of other crates through the GOT, even within one binary. */
uint64_t linkage_follow_slot(const struct binary *binary, uint64_t slot)
{
    AUTO_BUFFER struct buffer contents = {0};
    GElf_Rela relocation;

    if (strcmp(section_at(binary, slot), ".got") != 0)
        return 0;
    if (find_relocation(binary->elf, slot, &relocation))
        return GELF_R_TYPE(relocation.r_info) == ABI_RELATIVE_RELOCATION ? relocation.r_addend : 0;
    return binary_read(binary, (struct address_range){slot, slot + sizeof(slot)}, &contents)
               ? *(const uint64_t *)contents.bytes
               : 0;
}
