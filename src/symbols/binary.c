#include "symbols/binary.h"

#include "elf/symbols.h"

/* A part that is read from the file. If that is missing, another process may yet lead to it. */
struct part {
    bool loaded;
    uint32_t missing_for; /* the serial of the last process that did not */
};

struct binary {
    ARRAY(GElf_Phdr) segments;

    struct part names;
    struct symtab functions, plt;

    struct part frames;
    struct elf_file file;
    Dwarf_CFI *eh_frame;

    struct part debug_frames;
    struct elf_file debug_file;
    Dwarf *dwarf;

    struct table rules; /* by offset */
};

/* Stands for NULL in the table of rules. */
static char no_rule;

struct binary *binary_new(void)
{
    return xzalloc(sizeof(struct binary));
}

void binary_free(void *object)
{
    struct binary *binary = object;

    table_each (slot, &binary->rules) {
        if (slot->value != &no_rule)
            free(slot->value);
    }
    table_free(&binary->rules);
    dwarf_end(binary->dwarf);
    elf_file_close(&binary->debug_file);
    dwarf_cfi_end(binary->eh_frame);
    elf_file_close(&binary->file);
    symtab_free(&binary->plt);
    symtab_free(&binary->functions);
    array_free(&binary->segments);
    free(binary);
}

/* True, with the file open, if the part is to be read now. */
static bool begin_part(struct binary *binary, struct part *part, const struct search *search,
                       struct elf_file *file)
{
    GElf_Phdr segment;

    if (part->loaded || part->missing_for == search->process.serial ||
        (part->missing_for && !search->sources->live))
        return false;
    if (!search_binary(search, file)) {
        part->missing_for = search->process.serial;
        return false;
    }
    part->loaded = true;
    binary->segments.count = 0;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            array_push(&binary->segments, segment);
    }
    return true;
}

static bool linked_address(const struct binary *binary, uint64_t offset, uint64_t *address)
{
    array_each (segment, &binary->segments) {
        if (offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

static void load_names(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};
    AUTO_ELF_FILE struct elf_file debug = {0};
    GElf_Shdr header;

    if (!begin_part(binary, &binary->names, search, &file))
        return;
    if (!elf_file_section(&file, ".symtab", &header) &&
        search_debug_file(search, &file, ".symtab", &debug))
        elf_symbols_add(&binary->functions, &debug);
    elf_symbols_add(&binary->functions, &file);
    symtab_sort(&binary->functions, UINT64_MAX);
    elf_symbols_add_plt(&binary->plt, &file, &binary->functions);
    symtab_sort(&binary->plt, 0);
}

struct name binary_name(struct binary *binary, const struct search *search, uint64_t offset)
{
    uint64_t address;

    if (!binary->names.loaded)
        load_names(binary, search);
    if (!linked_address(binary, offset, &address))
        return (struct name){0};

    struct name name = symtab_find(&binary->plt, address);
    return name.text ? name : symtab_find(&binary->functions, address);
}

/* Go, and C built without unwind tables, have only .debug_frame. libdw reads all DWARF with it. */
static Dwarf_CFI *debug_frame(struct binary *binary, const struct search *search)
{
    AUTO_ELF_FILE struct elf_file file = {0};
    GElf_Shdr header;

    if (begin_part(binary, &binary->debug_frames, search, &file)) {
        if (elf_file_section(&file, ".debug_frame", &header) ||
            elf_file_section(&file, ".zdebug_frame", &header)) {
            binary->debug_file = file;
            file = (struct elf_file){0};
        } else if (!search_debug_file(search, &file, ".debug_frame", &binary->debug_file)) {
            return NULL;
        }
        binary->dwarf = dwarf_begin_elf(binary->debug_file.elf, DWARF_C_READ, NULL);
        elf_file_detach(&binary->debug_file);
    }
    return dwarf_getcfi(binary->dwarf);
}

const struct cfi_rule *binary_rule(struct binary *binary, const struct search *search,
                                   uint64_t offset, const struct arch_registers *arch)
{
    void *rule = table_get(&binary->rules, offset);
    uint64_t address;

    if (rule)
        return rule == &no_rule ? NULL : rule;
    if (begin_part(binary, &binary->frames, search, &binary->file)) {
        binary->eh_frame = dwarf_getcfi_elf(binary->file.elf);
        elf_file_detach(&binary->file);
    }
    if (!binary->frames.loaded || !linked_address(binary, offset, &address))
        return NULL;
    rule = cfi_rule_new(binary->eh_frame, address, arch)
               ?: cfi_rule_new(debug_frame(binary, search), address, arch);
    table_put(&binary->rules, offset, rule ?: &no_rule);
    return rule;
}
