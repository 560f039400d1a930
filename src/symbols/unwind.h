/* The user frames of a sample that was recorded with --call-graph dwarf. */
#pragma once

#include "base/buffer.h"
#include "stream/user_state.h"
#include "symbols/symbolizer.h"

/*
 * Appends them as the kernel would to a call chain. PERF_CONTEXT_USER comes before each address
 * that is not a return address: the first, and those around a signal.
 */
void unwind(struct symbolizer *symbolizer, const struct space *space, const struct user_state *user,
            struct buffer *chain);
