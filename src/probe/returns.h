/*
 * Where a return probe traps. The kernel's own way is a trampoline, whose address it writes over
 * the return address. That ends a program whose exception, panic or moving stack comes across it.
 * So the probe goes on the function's return instructions, and on those of its tail calls.
 */
#pragma once

#include "probe/binary.h"
#include "probe/site.h"

struct return_point {
    uint64_t address;
    unsigned role;
    bool uses_trampoline;
    size_t function; /* the index of its entry point */
};

struct return_plan {
    ARRAY(struct return_point) points;
    const char *caveat; /* for the user; else NULL */
};

/*
 * `plain` needs no pairing, and all its points or none use the trampoline. If there are tail calls
 * and they can be followed, that is done in `followed`, which is otherwise empty. The caller frees
 * both lists in any case.
 */
int returns_plan(struct binary *binary, const entry_points *entries, struct return_plan *plain,
                 struct return_plan *followed);
