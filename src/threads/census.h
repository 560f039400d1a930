/* All the threads of a target, with the stacks of those that are blocked. */
#pragma once

#include "capture/target.h"
#include "symbols/symbolizer.h"
#include "threads/saved.h"

struct counted_thread {
    struct glimpse glimpse;
    struct buffer walked; /* what the census's observer has found */
    /* Empty until census_unwind(), and for a thread without a stack. It has positions. */
    struct buffer chain;
};

struct census {
    ARRAY(struct counted_thread) threads; /* those of a process lie together */
    struct saved_threads saved;
};

/* Reads more of a blocked thread into its `walked`. It is asked again if the thread has moved. */
struct census_observer {
    void (*observe)(void *context, struct census *census, struct counted_thread *thread);
    void *context;
};

/*
 * It is quick, so that the threads are seen at much the same time. hookperf's own are left out.
 * Without an observer, it takes only their states.
 */
struct census census_take(const struct target *target, const struct census_observer *observer);
void census_free(struct census *census);

/* `tasks` has the mappings of their processes. */
void census_unwind(struct census *census, struct symbolizer *symbolizer, const struct tasks *tasks);
/* Says, once in a run, that this user may not read some threads. */
void census_tell_refusals(const struct census *census);
