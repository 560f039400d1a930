#include "elf/debug_info.h"

#include "elf/debug_units.h"

#define NO_CALL UINT32_MAX

struct call {
    void *entry;     /* as Dwarf_Die has it in `addr` */
    uint32_t caller; /* an index, or NO_CALL */
};

struct function {
    ARRAY(struct call) calls;
    span_list spans; /* a call's come before those of the calls inside it */
};

/* A linker leaves the entries of code that it discards, with addresses from zero. */
bool spans_add(const struct debug_info *info, struct unit *unit, Dwarf_Die *entry, uint32_t owner,
               span_list *spans)
{
    size_t before = spans->count;
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0;
         (at = unit->split ? split_unit_ranges(unit->split, entry, at, &base, &start, &end)
                           : dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        if (start < info->code_start)
            unit->discarded_end = MAX(unit->discarded_end, end);
        else if (start < end)
            array_push(spans, (struct span){start, end, owner});
    }
    return spans->count > before;
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;

    return COMPARE(a->start, b->start) ?: COMPARE(a->owner, b->owner);
}

/* Several units can claim one copy of a template. The linker has kept the first. */
static void spans_sort(span_list *spans)
{
    uint64_t covered = 0;
    size_t kept = 0;

    array_sort(spans, compare_spans);
    array_each (span, spans) {
        if (span->end > covered) {
            spans->items[kept] = (struct span){MAX(span->start, covered), span->end, span->owner};
            covered = spans->items[kept++].end;
        }
    }
    spans->count = kept;
}

const struct span *spans_find(const span_list *spans, uint64_t address)
{
    size_t at = array_partition(span, spans, span->end <= address);

    return at < spans->count && spans->items[at].start <= address ? &spans->items[at] : NULL;
}

/* .debug_aranges would be quicker, but clang and Go write none. */
static void index_units(struct debug_info *info)
{
    Dwarf_Die root;
    uint8_t type;

    for (Dwarf_CU *cu = NULL;
         dwarf_get_units(info->view.dwarf, cu, &cu, NULL, &type, &root, NULL) == 0;) {
        struct unit unit = {.root = root};

        if (type == DW_UT_compile || type == DW_UT_skeleton)
            spans_add(info, &unit, &root, info->units.count, &info->spans);
        array_push(&info->units, unit);
    }
    spans_sort(&info->spans);
}

struct debug_info *debug_info_new(const struct elf_file *file, const struct elf_file *shared,
                                  struct debug_places places, unsigned parts)
{
    struct debug_info *info = xzalloc(sizeof(*info));

    info->places = places;
    info->code_start = elf_file_code_start(file);
    info->sections = dwarf_sections_read(file, parts, false);
    info->view = dwarf_view_open(&info->sections);
    if (!info->view.dwarf) {
        debug_info_free(info);
        return NULL;
    }
    if (shared && shared->elf) {
        info->shared_sections = dwarf_sections_read(
            shared, DWARF_PART(INFO) | DWARF_PART(ABBREV) | DWARF_PART(STR), false);
        /* A file with nothing but strings does not pass for DWARF. */
        info->shared_sections.parts[DWARF_FRAME] = (struct section){xzalloc(1), 1};
        info->shared = dwarf_view_open(&info->shared_sections);
        dwarf_setalt(info->view.dwarf, info->shared.dwarf);
    }
    index_units(info);
    return info;
}

bool debug_info_open(const struct elf_file *file, const struct debug_places *places, unsigned parts,
                     struct debug_info **info)
{
    AUTO_ELF_FILE struct elf_file shared = {0};
    struct debug_places own = debug_places_copy(places);
    /* A name under .build-id is often a link, and relative names start from its target. */
    char *target = file->path ? realpath(file->path, NULL) : NULL;

    if (target)
        array_push(&own.paths, target);
    if (debug_file_open_shared(file, &own, &shared)) {
        debug_places_free(&own);
        return true;
    }
    *info = debug_info_new(file, &shared, own, parts);
    return false;
}

size_t debug_info_size(const struct debug_info *info)
{
    if (!info)
        return 0;
    return dwarf_sections_size(&info->sections) + dwarf_sections_size(&info->shared_sections) +
           dwarf_sections_size(&info->package.sections);
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    table_each (slot, &info->functions) {
        struct function *function = slot->value;

        array_free(&function->calls);
        array_free(&function->spans);
    }
    table_free_values(&info->functions);
    array_each (unit, &info->units) {
        split_unit_free(unit->split);
        array_free(&unit->functions);
        array_free(&unit->spans);
    }
    array_free(&info->units);
    array_free(&info->spans);
    array_free(&info->roots);
    array_free(&info->inlined);
    dwarf_view_close(&info->view);
    dwarf_view_close(&info->shared);
    dwarf_sections_free(&info->sections);
    dwarf_sections_free(&info->shared_sections);
    dwarf_package_free(&info->package);
    debug_places_free(&info->places);
    free(info);
}

static Dwarf_Die *root_of(struct unit *unit)
{
    return unit->split ? &unit->split->root : &unit->root;
}

Dwarf_Die *unit_open(struct debug_info *info, struct unit *unit)
{
    if (!unit->split_was_sought)
        unit->split = split_unit_new(&unit->root, &info->sections, &info->package, &info->places);
    unit->split_was_sought = true;
    return root_of(unit);
}

static Dwarf_Die entry_at(struct unit *unit, void *address)
{
    return (Dwarf_Die){.addr = address, .cu = root_of(unit)->cu};
}

/* NOLINTBEGIN(misc-no-recursion): entries nest, as far as DEEPEST_ENTRY. */
static void index_functions(const struct debug_info *info, struct unit *unit, Dwarf_Die *parent,
                            int depth)
{
    each_child (entry, parent) {
        int tag = dwarf_tag(&entry);

        if (tag == DW_TAG_subprogram &&
            spans_add(info, unit, &entry, unit->functions.count, &unit->spans))
            array_push(&unit->functions, entry.addr);
        if (depth < DEEPEST_ENTRY && (tag == DW_TAG_namespace || unit->indexed == ALL_FUNCTIONS))
            index_functions(info, unit, &entry, depth + 1);
    }
}

static void index_calls(const struct debug_info *info, struct unit *unit, struct function *function,
                        Dwarf_Die *parent, uint32_t caller, int depth)
{
    each_child (entry, parent) {
        int tag = dwarf_tag(&entry);
        uint32_t inner = caller;

        if (tag == DW_TAG_inlined_subroutine) {
            inner = function->calls.count;
            spans_add(info, unit, &entry, inner, &function->spans);
            array_push(&function->calls, (struct call){entry.addr, caller});
        }
        if (depth < DEEPEST_ENTRY && tag != DW_TAG_subprogram)
            index_calls(info, unit, function, &entry, inner, depth + 1);
    }
}
/* NOLINTEND(misc-no-recursion) */

/* Few functions are described inside types or other functions, so those are searched last. */
static bool find_entry(struct debug_info *info, struct unit *unit, uint64_t address,
                       Dwarf_Die *entry)
{
    const struct span *span;

    unit_open(info, unit);
    while (!(span = spans_find(&unit->spans, address))) {
        if (unit->indexed == ALL_FUNCTIONS)
            return false;
        unit->indexed++;
        unit->functions.count = unit->spans.count = 0;
        index_functions(info, unit, root_of(unit), 0);
        spans_sort(&unit->spans);
    }
    *entry = entry_at(unit, unit->functions.items[span->owner]);
    return true;
}

static const struct function *find_function(struct debug_info *info, struct unit *unit,
                                            uint64_t address)
{
    Dwarf_Die entry;

    if (!find_entry(info, unit, address, &entry))
        return NULL;

    struct function *function = table_get(&info->functions, (uintptr_t)entry.addr);

    if (!function) {
        function = xzalloc(sizeof(*function));
        table_put(&info->functions, (uintptr_t)entry.addr, function);
        index_calls(info, unit, function, &entry, NO_CALL, 0);
    }
    return function;
}

static uint32_t innermost_call(const struct function *function, uint64_t address)
{
    for (size_t i = function ? function->spans.count : 0; i--;) {
        const struct span *span = &function->spans.items[i];

        if (span->start <= address && address < span->end)
            return span->owner;
    }
    return NO_CALL;
}

static void locate_address(struct unit *unit, uint64_t address, struct source_frame *frame)
{
    Dwarf_Line *row = address < unit->discarded_end ? NULL : dwarf_getsrc_die(&unit->root, address);
    int line = 0;

    dwarf_lineno(row, &line);
    frame->file = dwarf_linesrc(row, NULL, NULL);
    frame->line = line;
}

static void locate_call(struct unit *unit, Dwarf_Die *call, struct source_frame *frame)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line = 0;
    Dwarf_Files *files;
    bool has_file = dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
                    dwarf_getsrcfiles(&unit->root, &files, NULL) == 0;

    dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
    frame->file = has_file ? dwarf_filesrc(files, file, NULL, NULL) : NULL;
    frame->line = line;
}

struct unit *unit_at(const struct debug_info *info, uint64_t address)
{
    const struct span *span = spans_find(&info->spans, address);

    return span ? &info->units.items[span->owner] : NULL;
}

void debug_info_find(struct debug_info *info, uint64_t address, bool with_lines,
                     source_frames *frames)
{
    struct unit *unit = unit_at(info, address);
    Dwarf_Attribute attribute;

    if (!unit)
        return;

    const struct function *function = find_function(info, unit, address);
    struct source_frame frame = {
        .directory = dwarf_formstring(dwarf_attr(&unit->root, DW_AT_comp_dir, &attribute))};

    if (with_lines)
        locate_address(unit, address, &frame);
    for (uint32_t at = innermost_call(function, address); at != NO_CALL;) {
        const struct call *call = &function->calls.items[at];
        Dwarf_Die entry = entry_at(unit, call->entry);

        frame.function = die_linker_name(&entry) ?: die_name(&entry);
        if (frame.function)
            array_push(frames, frame);
        if (with_lines)
            locate_call(unit, &entry, &frame);
        at = call->caller;
    }
    frame.function = NULL;
    array_push(frames, frame);
}

static void add_roots(Dwarf *dwarf, die_list *roots)
{
    Dwarf_Die root;

    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &root, NULL) == 0;)
        array_push(roots, root);
}

const die_list *debug_info_units(struct debug_info *info)
{
    if (info->roots.count)
        return &info->roots;
    array_each (unit, &info->units) {
        unit_open(info, unit);
        if (unit->split)
            add_roots(unit->split->view.dwarf, &info->roots);
        else
            array_push(&info->roots, unit->root);
    }
    add_roots(info->shared.dwarf, &info->roots);
    return &info->roots;
}

bool debug_info_function(struct debug_info *info, uint64_t address, Dwarf_Die *function)
{
    struct unit *unit = info ? unit_at(info, address) : NULL;

    /* An assembler describes its functions too, but says nothing of them. */
    return unit && dwarf_srclang(&unit->root) != DW_LANG_Mips_Assembler &&
           find_entry(info, unit, address, function);
}
