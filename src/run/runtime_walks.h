/* Has what a runtime's `walk` has found described, and puts it into stacks. That enters Lua. */
#pragma once

#include "run/runtime_surface.h"
#include "stream/sent_stacks.h"
#include "symbols/symbolizer.h"

struct runtimes;

/* Whether a module with a `walk` is attached to the process. */
bool runtimes_have_walks(const struct runtimes *runtimes, int pid);

/* Has the frames that the kernel has walked described. It appends them to `walked`. */
void runtimes_describe(struct runtimes *runtimes, const struct sent_stack *sent,
                       struct buffer *walked);
/* The same for a thread that is blocked, which is walked now. */
void runtimes_walk(struct runtimes *runtimes, int pid, const struct hp_blocked_thread *thread,
                   struct buffer *walked);
/* Puts those among the native frames of a chain, and takes out its positions. */
void runtimes_place(struct runtimes *runtimes, struct chain walked, const struct space *space,
                    struct buffer *chain);
