/* What DWARF tells a probe: where inlined calls and bodies start, and where values are there. */
#pragma once

#include "elf/debug_info.h"

/* A call that the compiler has inlined. */
struct inlined_call {
    Dwarf_Die entry;
    const char *name;   /* of the function, without its scopes */
    uint64_t address;   /* at which it starts */
    bool is_marked;     /* the compiler has said so; otherwise that is where its code begins */
    uint64_t low, high; /* all its code lies between these */
};

typedef ARRAY(struct inlined_call) inlined_calls;

/* All that there are, which takes reading every unit. */
const inlined_calls *debug_info_inlined_calls(struct debug_info *info);

/* Where the body of the function at `entry` starts, which is where gdb stops; zero if unknown. */
uint64_t debug_info_prologue_end(struct debug_info *info, uint64_t entry);
/*
 * The expression that a location has on arrival at the address, before any statement there.
 * `attribute` may be NULL. Returns how many steps it has.
 */
size_t debug_info_location(struct debug_info *info, Dwarf_Attribute *attribute, uint64_t address,
                           Dwarf_Op **steps);
