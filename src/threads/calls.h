/* What the code of a running process says about who calls whom. */
#pragma once

#include "threads/glimpse.h"

struct call {
    bool exists;
    uint64_t target; /* past any PLT entry; zero for a call through a pointer */
};

/* The call that would leave this return address. */
struct call call_before(const struct glimpse *glimpse, uint64_t return_address);

/*
 * Looks through the code from `start` on for a direct call of `target`, or a jump. Returns the
 * address after the first, which may lie in a later function; or zero.
 */
uint64_t call_find(const struct glimpse *glimpse, uint64_t start, uint64_t target, bool is_call);
