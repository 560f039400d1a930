/* One event in the kernel: a descriptor for each thread on each CPU. */
#pragma once

#include "capture/probe_event.h"
#include "capture/ring.h"
#include "capture/sampling.h"
#include "capture/target.h"
#include "stream/events.h"

struct descriptor {
    int fd;
    int cpu;
    int tid; /* -1 for a whole CPU */
};

struct counter {
    const char *name;
    struct perf_event_attr attr;
    char *filter;
    int program_fd;                  /* the BPF program that runs for each sample; else zero */
    struct probe_event *probe_event; /* NULL for other events */
    int_list cpus;
    const struct counter *leader; /* NULL unless it follows one in a group */
    ARRAY(struct descriptor) descriptors;
    unsigned users;
    enum call_graph call_graph;
};

/* The target's CPUs on which the event counts. `supported` is empty for all. */
void counter_choose_cpus(struct counter *counter, const struct target *target,
                         const int_list *supported);

/* `threads` is ignored for a target of whole CPUs. Threads that have ended are passed over. */
int counter_open(struct counter *counter, const struct target *target, const int_list *threads);
void counter_close(struct counter *counter);
/* Closes it for good, and frees what it holds. */
void counter_destroy(struct counter *counter);

typedef ARRAY(struct ring) ring_list;

/* Sends the records to the ring of each CPU, and gives their ids to `event`. */
int counter_connect(const struct counter *counter, const ring_list *rings, struct event_set *events,
                    struct event *event);

void counter_enable(const struct counter *counter, bool enabled);

/* How many of its records have found the ring full, on one CPU. */
uint64_t counter_lost(const struct counter *counter, int cpu);
