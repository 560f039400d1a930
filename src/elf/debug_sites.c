#include "elf/debug_sites.h"

#include "elf/debug_units.h"

/*
 * gcc splits a function, and may then inline the rest into its start. That looks like a call from
 * the place where the function is declared.
 */
static bool is_rest_of(Dwarf_Die *call, Dwarf_Die *caller)
{
    uint64_t line = die_number(call, DW_AT_decl_line, 0);
    uint64_t column = die_number(call, DW_AT_decl_column, 0);

    return die_number(call, DW_AT_call_line, line) == line &&
           die_number(call, DW_AT_call_column, column) == column &&
           die_number(caller, DW_AT_decl_line, 0) == line &&
           strcmp(die_name(call), die_name(caller) ?: "") == 0;
}

static void add_inlined(struct debug_info *info, struct unit *unit, Dwarf_Die *call,
                        Dwarf_Die *caller)
{
    AUTO_ARRAY span_list spans = {0};
    Dwarf_Addr start = 0;

    if (!die_name(call) || is_rest_of(call, caller))
        return;
    spans_add(info, unit, call, 0, &spans);
    if (dwarf_entrypc(call, &start) && spans.count)
        start = spans.items[0].start;

    struct inlined_call found = {*call, die_name(call), start, .low = start, .high = start};
    found.is_marked = dwarf_hasattr(call, DW_AT_entry_pc);
    array_each (span, &spans) {
        found.low = MIN(found.low, span->start);
        found.high = MAX(found.high, span->end - 1);
    }
    /* Several units can describe one copy of a template. */
    if (unit_at(info, start) == unit)
        array_push(&info->inlined, found);
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static void list_inlined(struct debug_info *info, struct unit *unit, Dwarf_Die *parent,
                         Dwarf_Die *caller, int depth)
{
    each_child (entry, parent) {
        int tag = dwarf_tag(&entry);
        bool is_code = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_subprogram;

        if (tag == DW_TAG_inlined_subroutine)
            add_inlined(info, unit, &entry, caller);
        if (depth < DEEPEST_ENTRY && tag != DW_TAG_enumeration_type && tag != DW_TAG_call_site)
            list_inlined(info, unit, &entry, is_code ? &entry : caller, depth + 1);
    }
}

const inlined_calls *debug_info_inlined_calls(struct debug_info *info)
{
    for (size_t i = 0; i < info->units.count && !info->has_listed_inlined; i++) {
        struct unit *unit = &info->units.items[i];
        Dwarf_Die *root = unit_open(info, unit);

        list_inlined(info, unit, root, root, 0);
    }
    info->has_listed_inlined = true;
    return &info->inlined;
}

/* gcc marks no end, and there the body starts with the second row. */
uint64_t debug_info_prologue_end(struct debug_info *info, uint64_t entry)
{
    struct unit *unit = unit_at(info, entry);
    const struct span *function = unit ? spans_find(&unit->spans, entry) : NULL;
    Dwarf_Lines *rows;
    uint64_t second = 0;
    size_t count;

    if (!function || dwarf_getsrclines(&unit->root, &rows, &count))
        return 0;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr address = 0;
        bool is_end = false;

        dwarf_lineaddr(dwarf_onesrcline(rows, i), &address);
        dwarf_lineprologueend(dwarf_onesrcline(rows, i), &is_end);
        if (address < entry || address >= function->end)
            continue;
        if (is_end)
            return address;
        if (!second && address > entry)
            second = address;
    }
    return second;
}

/* gcc lists what holds before each statement, so the first range at an address may be empty. */
size_t debug_info_location(struct debug_info *info, Dwarf_Attribute *attribute, uint64_t address,
                           Dwarf_Op **steps)
{
    struct unit *unit = unit_at(info, address);
    Dwarf_Addr base = 0, start, end;
    ptrdiff_t at = 0;
    size_t count;

    if (!attribute || !unit)
        return 0;
    /* Go writes an older form, which libdw refuses. A short expression has the same bytes. */
    if (attribute->form == DW_FORM_block1 && *attribute->valp <= INT8_MAX)
        attribute->form = DW_FORM_exprloc;
    if (unit->split) {
        at = split_unit_locations(unit->split, attribute);
        base = unit->split->base_address;
    }
    while ((at = dwarf_getlocations(attribute, at, &base, &start, &end, steps, &count)) > 0) {
        if (start == address || (start < address && address < end))
            return count;
    }
    return 0;
}
