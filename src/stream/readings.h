/*
 * A sample may carry the running totals of its group's counters (perf's :S). Its period is then
 * what its own counter has counted since the sample before. So that a file adds up to the samples
 * that it holds, the pipeline turns totals into increments, and each file turns them back.
 */
#pragma once

#include "stream/events.h"

/* A zeroed one has seen no sample. Use each for one of the two directions. */
struct readings {
    struct table totals; /* of uint64_t, by counter */
};

/* Rewrites the values in the samples' records, and sets the samples' periods. */
void readings_to_increments(struct readings *readings, const struct event_set *events,
                            struct hp_sample *samples, int count);
/* `records` are whole, and have been through the function above. */
void readings_to_totals(struct readings *readings, const struct event_set *events, void *records,
                        size_t size);
void readings_free(struct readings *readings);
