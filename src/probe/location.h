/* From DWARF's description of where a parameter is, to its place at the function's entry. */
#pragma once

#include "probe/prologue.h"

struct locator {
    struct binary *binary;
    Dwarf_Die function;
    uint64_t entry;
    bool is_inlined;           /* then `function` is the call, and `entry` is where that starts */
    struct prologue *prologue; /* read when it is first needed; the caller frees it */
};

/* Gives the variable a place or pieces, and clears its `absence`, if anything of it can be found.
 */
void location_find(struct locator *locator, Dwarf_Die *parameter, struct variable *variable);
