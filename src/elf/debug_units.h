/* What lies behind a struct debug_info. Only debug_info.c and debug_sites.c see it. */
#pragma once

#include "base/table.h"
#include "elf/debug_sites.h"
#include "elf/split_dwarf.h"

/* Some addresses of a unit, a function or an inlined call. */
struct span {
    uint64_t start, end;
    uint32_t owner; /* an index */
};

typedef ARRAY(struct span) span_list;

struct unit {
    Dwarf_Die root;
    struct split_unit *split;
    bool split_was_sought;
    enum {
        UNREAD,
        OUTER_FUNCTIONS,
        ALL_FUNCTIONS
    } indexed;
    ARRAY(void *) functions; /* their entries */
    span_list spans;
    uint64_t discarded_end; /* the lines below this address may be those of discarded code */
};

struct debug_info {
    struct dwarf_sections sections, shared_sections;
    struct dwarf_view view, shared; /* the latter is what dwz has moved to a file of its own */
    struct dwarf_package package;
    struct debug_places places;
    uint64_t code_start;
    ARRAY(struct unit) units;
    span_list spans;
    die_list roots;
    inlined_calls inlined;
    bool has_listed_inlined;
    struct table functions; /* by the address of their entry */
};

/* For spans that are sorted. NULL if none has the address. */
const struct span *spans_find(const span_list *spans, uint64_t address);
/* Appends those of an entry of the unit. Returns whether it has any. */
bool spans_add(const struct debug_info *info, struct unit *unit, Dwarf_Die *entry, uint32_t owner,
               span_list *spans);

/* NULL if none covers the address. */
struct unit *unit_at(const struct debug_info *info, uint64_t address);
/* The root of its entries. If it is split, this opens the rest. */
Dwarf_Die *unit_open(struct debug_info *info, struct unit *unit);
