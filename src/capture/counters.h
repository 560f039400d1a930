/* All the events of a recording in the kernel: adding, opening, pausing and stopping them. */
#pragma once

#include "capture/event_spec.h"
#include "capture/tracking.h"

struct event_request {
    const char *spec;   /* as for -e */
    const char *name;   /* NULL to go by the spec */
    const char *filter; /* for the kernel; may be NULL */
    struct sampling sampling;
    bool from_script;
};

struct counters;

/* `defaults` is what -F, -c and -g said. The pointers outlive the result. */
struct counters *counters_new(struct event_set *events, const struct target *target,
                              const struct sampling *defaults, struct filter_loader loader);
void counters_free(struct counters *counters);

/*
 * Appends the events' indexes to `indexes`. A request for an event that is there already shares
 * it. After counters_open(), an event opens at once and is for hooks only.
 */
int counters_add(struct counters *counters, const struct event_request *request, int_list *indexes);
/* Gives an event that is not open yet the stacks of `sampling`, unless its own were chosen. */
void counters_suggest_call_graph(struct counters *counters, int index,
                                 const struct sampling *sampling);
/* Undoes one counters_add() of an event that is for hooks only. */
void counters_release(struct counters *counters, int index);

int counters_open(struct counters *counters, size_t ring_size, bool switches);
/* With a workload, the kernel starts the events at its exec; otherwise they start now. */
int counters_start(struct counters *counters);
void counters_pause(struct counters *counters, bool paused);
/* For good. Unlike the others, this may be called from any thread. */
void counters_stop(struct counters *counters);

struct tracking *counters_tracking(struct counters *counters);

/*
 * How many samples were lost on a CPU since the last call, up to `most`. A LOST record also
 * counts other records, and the last losses of a recording have none, so the kernel is asked.
 * Before Linux 6.0 it cannot say, and the answer is `fallback`.
 */
uint64_t counters_take_lost(struct counters *counters, int cpu, uint64_t most, uint64_t fallback);
