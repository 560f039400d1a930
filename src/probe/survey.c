#include "probe/survey.h"

#include "elf/section.h"
#include "probe/linkage.h"
#include "probe/promises.h"
#include "probe/stack_use.h"

#define MOST_CODE (4 << 20) /* bytes, which take about a second */

/* The C library has all of these things, but uses them only when it is asked to. */
static bool may_import(const struct libraries *libraries, bool (*is_wanted)(const char *symbol))
{
    if (!libraries->is_complete || !libraries->list.items[0].is_program)
        return true;
    array_each (library, &libraries->list) {
        struct link_table table = link_table_of(&library->file);
        struct link link;

        for (size_t i = 1; !library_is_system(library) && link_table_get(&table, i, &link); i++) {
            if (!link.address && is_wanted(link.symbol))
                return true;
        }
    }
    return false;
}

bool survey_may_cancel(const struct libraries *libraries)
{
    return may_import(libraries, import_may_cancel);
}

static bool may_switch_in(struct binary *binary, struct address_range range)
{
    AUTO_ARRAY instruction_list code = {0};

    if (!instructions_decode(binary, range, &code))
        return true;
    array_each (instruction, &code) {
        if (switches_stacks(binary, instruction))
            return true;
    }
    return false;
}

/* Assembly may have no unwind table, so the gaps between functions are read too. */
static bool may_switch(struct binary *binary, size_t *budget)
{
    AUTO_ARRAY unwind_ranges ranges = unwind_ranges_read(&binary->file);
    GElf_Shdr text;

    if (!elf_file_section(&binary->file, ".text", &text) || text.sh_size > *budget)
        return true;
    *budget -= text.sh_size;

    uint64_t at = text.sh_addr, end = at + text.sh_size;
    array_each (range, &ranges) {
        if (range->start <= at || range->start >= end)
            continue;
        if (may_switch_in(binary, (struct address_range){at, range->start}))
            return true;
        at = range->start;
    }
    return may_switch_in(binary, (struct address_range){at, end});
}

bool survey_may_unwind(struct libraries *libraries)
{
    size_t budget = MOST_CODE;

    if (may_import(libraries, import_may_unwind))
        return true;
    array_each (library, &libraries->list) {
        if (library_is_system(library))
            continue;

        struct binary *binary = library_binary(library);
        if (!binary || binary->is_go || section_exists(&binary->file, ".gcc_except_table") ||
            may_switch(binary, &budget))
            return true;
    }
    return false;
}
