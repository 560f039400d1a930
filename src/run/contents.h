/* What a recording holds, for `replay --header`. */
#pragma once

#include "perfdata/features.h"
#include "run/state.h"

/* Starts zeroed. */
struct contents {
    ARRAY(uint64_t) samples; /* by event */
    struct table processes;  /* by pid */
};

void contents_count(struct contents *contents, struct hp_run *run, const struct hp_sample *samples,
                    int count);
/* Once the stream has ended. */
void contents_print(const struct contents *contents, const struct hp_run *run,
                    const struct features *features);
void contents_free(struct contents *contents);
