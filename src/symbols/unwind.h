/* The user frames of a sample that holds registers and a copy of the stack. */
#pragma once

#include "base/buffer.h"
#include "stream/user_state.h"
#include "symbols/symbolizer.h"

/*
 * Fills `chain` with the kernel frames of `recorded` and then the user frames, and marks its end.
 * PERF_CONTEXT_USER comes before each address that is not a return address: the first, and those
 * around a signal. User frames in `recorded` serve to go on beyond the copy.
 */
void unwind(struct symbolizer *symbolizer, const struct space *space, const struct user_state *user,
            struct chain recorded, struct buffer *chain);
