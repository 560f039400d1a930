/* The places where a function was inlined, as far as the debugging information tells. */
#pragma once

#include "probe/lookup.h"

/* The function may have no entries. The caller frees the list. */
inlined_calls inlined_find(struct binary *binary, const struct named_function *function);

/* Where to trap at the call's start; zero if the kernel cannot. This needs instructions_prepare().
 */
uint64_t inlined_trap_address(struct binary *binary, const struct inlined_call *call);
