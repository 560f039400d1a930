/* For a sample that carries its counter's value, perf takes the period from that, and so do we. */
#pragma once

#include "stream/events.h"

/* A zeroed one has seen no sample. */
struct readings {
    struct table last; /* of uint64_t, by counter */
};

/* Sets the period of each such sample to what its counter has counted since the one before. */
void readings_apply(struct readings *readings, const struct event_set *events,
                    struct hp_sample *samples, int count);
void readings_free(struct readings *readings);
