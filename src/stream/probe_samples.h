/*
 * The samples of a probe in a program, as they arrive from the kernel. They carry more fields than
 * the event's format tells of. Those are used up here, and what is left is a sample as any reader
 * expects it: a return is at its caller, an entry's stack has its caller, a long string is cut.
 */
#pragma once

#include "base/buffer.h"
#include "stream/events.h"
#include "stream/probe_layout.h"
#include "stream/tail_calls.h"
#include "stream/trampolines.h"
#include "stream/turns.h"

/* A zeroed one is ready. */
struct probe_samples {
    struct tail_calls tail_calls;
    struct turns turns;
    struct trampolines trampolines;
    struct buffer record;
    uint64_t unreadable; /* hits that are lost for UNREADABLE_CAUSE */
};

/*
 * For every sample of a recording with such probes. Rewrites the record in place, and decodes it
 * again. Returns how many events it stands for: none at a site that only follows a jump, and
 * several where one return ends a chain of calls.
 */
size_t probe_samples_take(struct probe_samples *samples, const struct tasks *tasks,
                          const struct event *event, struct hp_sample *sample);
void probe_samples_free(struct probe_samples *samples);
