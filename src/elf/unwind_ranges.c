#include "elf/unwind_ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/table.h"

/* What compilers write, for every code model but the large one. */
#define USUAL_ENCODING (DW_EH_PE_pcrel | DW_EH_PE_sdata4)

/* Of the letters that have data, R, which says how addresses are encoded, is always the last. */
static bool has_usual_encoding(const Dwarf_CIE *cie)
{
    return strchr(cie->augmentation, 'R') && cie->augmentation_data_size &&
           cie->augmentation_data[cie->augmentation_data_size - 1] == USUAL_ENCODING;
}

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct address_range *)a)->start,
                   ((const struct address_range *)b)->start);
}

unwind_ranges unwind_ranges_read(const struct elf_file *file)
{
    GElf_Shdr header;
    Elf_Data *data = elf_rawdata(elf_file_section(file, ".eh_frame", &header), NULL);
    const unsigned char *ident = (unsigned char *)elf_getident(file->elf, NULL);
    struct table usual_cies = {0}; /* by offset */
    unwind_ranges ranges = {0};
    Dwarf_CFI_Entry entry;
    int32_t words[2]; /* the start, from where that is written, and the size */

    for (Dwarf_Off at = 0, next; data && dwarf_next_cfi(ident, data, true, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            if (has_usual_encoding(&entry.cie))
                table_put(&usual_cies, at, data);
        } else if (table_get(&usual_cies, entry.fde.CIE_pointer) &&
                   entry.fde.end - entry.fde.start >= (ssize_t)sizeof(words)) {
            memcpy(words, entry.fde.start, sizeof(words));

            uint64_t start = header.sh_addr + (entry.fde.start - (uint8_t *)data->d_buf) + words[0];
            if (words[1] > 0)
                array_push(&ranges, (struct address_range){start, start + words[1]});
        }
    }
    table_free(&usual_cies);
    array_sort(&ranges, compare_ranges);
    return ranges;
}

const struct address_range *unwind_ranges_from(const unwind_ranges *ranges, uint64_t address)
{
    size_t at = array_partition(range, ranges, range->end <= address);

    return at < ranges->count ? &ranges->items[at] : NULL;
}

const struct address_range *unwind_ranges_find(const unwind_ranges *ranges, uint64_t address)
{
    const struct address_range *range = unwind_ranges_from(ranges, address);

    return range && range->start <= address ? range : NULL;
}
