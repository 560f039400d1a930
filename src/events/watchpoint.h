/* The syntax of a hardware breakpoint or watchpoint: mem:ADDRESS[/LENGTH][:ACCESS]. */
#pragma once

#include "base/ctypes.h"

#define WATCHPOINT_PREFIX "mem:"

struct watchpoint {
    uint64_t address, length;
    uint32_t access; /* HW_BREAKPOINT_R, _W or _X */
};

/* How much of `text` is the prefix, the address and the length. Zero if it is no watchpoint. */
size_t watchpoint_place_length(const char *text);

/* Returns where the terms and modifiers start, or NULL on failure. */
const char *watchpoint_parse(const char *text, struct watchpoint *watchpoint);
