/*
 * Where a return probe traps. The kernel's own way is a trampoline, whose address it writes over
 * the return address. That ends a program whose exception, panic or moving stack comes across it.
 * So the probe goes on the function's return instructions, and on those of its tail calls. A
 * trampoline is left for what cannot be followed, and only where safety.h allows it.
 */
#pragma once

#include "probe/safety.h"

struct return_point {
    uint64_t address;
    unsigned role; /* of enum site_role */
    bool uses_trampoline;
    size_t function; /* the index of its entry point */
};

typedef ARRAY(struct return_point) return_points;

/*
 * Unless `can_pair`, each point is SITE_OWN, and all or none use the trampoline. A function that
 * never returns has none. The caller frees the list in any case.
 */
int returns_plan(struct safety *safety, const entry_points *entries, bool can_pair,
                 return_points *points);
/* Fails unless the trampoline may be set at that entry. */
int returns_check_entry(struct safety *safety, uint64_t entry);
