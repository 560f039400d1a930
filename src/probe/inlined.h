/* The places where a function was inlined, as far as the debugging information tells. */
#pragma once

#include "elf/debug_sites.h"
#include "probe/lookup.h"

/* The function may have no entries. The caller frees the list. */
inlined_calls inlined_find(struct binary *binary, const struct named_function *function);

struct inlined_trap {
    uint64_t address; /* at the call's start; zero if the kernel cannot trap there */
    bool is_in_loop;  /* where compilers copy and move instructions, and leave no record of it */
};

/* This needs instructions_prepare(). */
struct inlined_trap inlined_trap_of(struct binary *binary, const struct inlined_call *call);
