/*
 * The event that owns the rings and brings the task and mapping records. It is an event of its
 * own so that names stay right while sampling is paused, and when there is no other event. Only
 * when descriptors are short does another event carry those records instead.
 */
#pragma once

#include "capture/sampler.h"

struct tracking {
    struct sampler sampler;
    ring_list rings;
    const struct sampler *carrier; /* of the records: `sampler`, or the one in the options */
};

struct tracking_options {
    struct sampler *carrier; /* NULL, or one that is still to be opened, on every CPU */
    size_t ring_size;        /* zero for the largest that is both useful and allowed */
    bool expect_floods;
    bool sparse_samples; /* most of the ring is room for stacks, which is never touched */
    bool switches, cgroups;
    bool data_mappings; /* perf finds a binary's unwind tables through those */
};

int tracking_open(struct tracking *tracking, const struct target *target, const int_list *threads,
                  const struct tracking_options *options);
void tracking_enable(const struct tracking *tracking, bool enabled);
/* Whether a ring that was full has lost task records since the last call, or cannot tell. */
bool tracking_may_have_lost(const struct tracking *tracking, struct ring *ring);
void tracking_close(struct tracking *tracking);

/* What every event's attr starts from. Fails if perf events cannot be used. */
int tracking_base_attr(struct perf_event_attr *attr, const struct target *target);

/* Makes an attr say which tracking records come with it, for readers of the file. */
void tracking_describe(const struct tracking *tracking, struct perf_event_attr *attr);
