#include "probe/linkage.h"

#include "base/arch.h"
#include "base/text.h"
#include "probe/instructions.h"

#define LONGEST_STUB 16 /* bytes, up to the end of its jump */

static const char *section_at(const struct binary *binary, uint64_t address)
{
    size_t names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(binary->file.elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->file.elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
            (header.sh_flags & SHF_ALLOC) && address - header.sh_addr < header.sh_size)
            return elf_strptr(binary->file.elf, names, header.sh_name) ?: "";
    }
    return "";
}

bool linkage_is_stub(const struct binary *binary, uint64_t address)
{
    const char *section = section_at(binary, address);

    return starts_with(section, ".plt") || starts_with(section, ".iplt");
}

uint64_t linkage_slot_of_stub(const struct binary *binary, uint64_t address)
{
    struct address_range stub = {address, address + LONGEST_STUB};
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_ARRAY instruction_list code = {0};

    /* Some linkers put more before the jump than arch_plt_slot() expects. */
    instructions_decode(binary, stub, &code);
    array_each (instruction, &code) {
        if (instruction->flow == FLOW_INDIRECT && instruction->pointer)
            return instruction->pointer;
        if (instruction->flow != FLOW_NEXT)
            break;
    }
    return binary_read(binary, stub, &bytes)
               ? arch_plt_slot(ABI_MACHINE, (const uint8_t *)bytes.bytes, bytes.size, address)
               : 0;
}

static int compare_relocations(const void *a, const void *b)
{
    return COMPARE(((const GElf_Rela *)a)->r_offset, ((const GElf_Rela *)b)->r_offset);
}

static void read_relocations(struct binary *binary)
{
    GElf_Shdr header;
    GElf_Rela relocation;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->file.elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
            !(header.sh_flags & SHF_ALLOC))
            continue;

        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; gelf_getrela(data, i, &relocation); i++)
            array_push(&binary->relocations, relocation);
    }
    array_sort(&binary->relocations, compare_relocations);
}

static const GElf_Rela *find_relocation(struct binary *binary, uint64_t slot)
{
    if (!binary->relocations.count)
        read_relocations(binary);

    size_t at = array_partition(item, &binary->relocations, item->r_offset < slot);
    return at < binary->relocations.count && binary->relocations.items[at].r_offset == slot
               ? &binary->relocations.items[at]
               : NULL;
}

/* Rust calls the functions of other crates through the GOT, even within one binary. */
struct link linkage_follow(struct binary *binary, uint64_t slot)
{
    AUTO_BUFFER struct buffer contents = {0};
    struct link link = {0};

    if (!starts_with(section_at(binary, slot), ".got"))
        return link;

    const GElf_Rela *relocation = find_relocation(binary, slot);
    if (!relocation) {
        if (binary_read(binary, (struct address_range){slot, slot + sizeof(slot)}, &contents))
            link.address = *(const uint64_t *)contents.bytes;
    } else if (GELF_R_SYM(relocation->r_info)) {
        struct link_table table = link_table_of(&binary->file);

        link_table_get(&table, GELF_R_SYM(relocation->r_info), &link);
    } else {
        link.is_chooser = GELF_R_TYPE(relocation->r_info) == ABI_CHOOSER_RELOCATION;
        if (link.is_chooser || GELF_R_TYPE(relocation->r_info) == ABI_RELATIVE_RELOCATION)
            link.address = relocation->r_addend;
    }
    return link;
}

uint64_t linkage_slot_of_variable(struct binary *binary, uint64_t address)
{
    struct link_table table = link_table_of(&binary->file);
    struct link link;

    if (!binary->relocations.count)
        read_relocations(binary);
    array_each (relocation, &binary->relocations) {
        if (GELF_R_TYPE(relocation->r_info) == ABI_VARIABLE_RELOCATION &&
            link_table_get(&table, GELF_R_SYM(relocation->r_info), &link) &&
            link.address == address)
            return relocation->r_offset;
    }
    return 0;
}

struct link_table link_table_of(const struct elf_file *file)
{
    GElf_Shdr header = {0};
    Elf_Data *symbols = elf_getdata(elf_file_section(file, ".dynsym", &header), NULL);

    return (struct link_table){file->elf, symbols, header.sh_link};
}

bool link_table_get(const struct link_table *table, size_t index, struct link *link)
{
    GElf_Sym symbol;

    if (!gelf_getsym(table->symbols, (int)index, &symbol))
        return false;
    *link = (struct link){
        .symbol = elf_strptr(table->elf, table->names, symbol.st_name) ?: "",
        .address = symbol.st_shndx == SHN_UNDEF ? 0 : symbol.st_value,
        .is_chooser = GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC,
    };
    return true;
}
