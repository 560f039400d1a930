/* One event in the kernel: a descriptor for each thread on each CPU. */
#pragma once

#include "capture/loader.h"
#include "capture/relay_port.h"
#include "capture/ring.h"
#include "capture/sample_attr.h"
#include "capture/target.h"
#include "events/pmu.h"
#include "probe/event.h"
#include "stream/events.h"

struct descriptor {
    int fd;
    int cpu;
    int tid; /* -1 for a whole CPU */
};

/* What it takes to look for a probe in the files that the target maps later. */
struct sought_probe {
    char *text, *name; /* NULL for other events */
    enum probe_use use;
    size_t files_seen;
};

struct sampler {
    const char *name;
    struct perf_event_attr attr;
    char *filter;
    int program_fd;                  /* the BPF program that runs for each sample; else zero */
    int rider_fd;                    /* or else one that keeps them all; see bpf/load/riders.h */
    int holder_fd;                   /* an event that only keeps that attached; else zero */
    bool is_relayed;                 /* that program is asked by a relay instead, */
    struct relay_port port;          /* whose samples come from here */
    struct probe_event *probe_event; /* NULL for other events */
    struct shared_page awaited; /* with a path, it is opened once the command has loaded that */
    int_list cpus;
    ARRAY(struct perf_event_attr) encodings; /* of a hardware event, for each of those CPUs */
    const struct sampler *leader;            /* NULL unless it follows one in a group */
    ARRAY(struct descriptor) descriptors;
    struct sought_probe sought;
    ARRAY(struct sampler) joiners; /* see capture/joiners.h */
    int_list anchors;              /* see capture/anchors.h */
    unsigned users;
    enum call_graph call_graph;
    bool chooses_stack_size; /* the user has left that to hookperf */
};

static inline int sampler_program(const struct sampler *sampler)
{
    return sampler->program_fd ?: sampler->rider_fd;
}

/* Whether it takes every occurrence of its event, however many there are. */
static inline bool sampler_is_frequent(const struct sampler *sampler)
{
    return !sampler->attr.freq && sampler->attr.sample_period == 1;
}

/* The target's CPUs on which the event counts. `hardware` is from hardware_negotiate(). */
void sampler_choose_cpus(struct sampler *sampler, const struct target *target,
                         const encodings *hardware);

/*
 * Gives the probe's caveat as a notice, as far as it holds for `target`. If the probe has to wait
 * for the command's loader, the result has a path instead, for a sampler's `awaited`.
 */
struct shared_page sampler_prepare_probe(const struct probe *probe, const struct target *target,
                                         bool has_started);

/* `threads` is ignored for a target of whole CPUs. Threads that have ended are passed over. */
int sampler_open(struct sampler *sampler, const struct target *target, const int_list *threads);
void sampler_close(struct sampler *sampler);
/* Closes it for good, and frees what it holds. */
void sampler_destroy(struct sampler *sampler);

typedef ARRAY(struct sampler *) sampler_list;
typedef ARRAY(struct ring) ring_list;

/* The kernel waits for several grace periods at each probe, and some of those can overlap. */
void sampler_close_together(const sampler_list *samplers);

/* Sends the records to the ring of each CPU, and gives their ids to `event`. */
int sampler_connect(const struct sampler *sampler, const ring_list *rings, struct event_set *events,
                    struct event *event);

void sampler_enable(const struct sampler *sampler, bool enabled);

/* How often the event has occurred, sampled or not. */
uint64_t sampler_count(const struct sampler *sampler);
/* How many of its records have found the ring full, on one CPU. */
uint64_t sampler_lost(const struct sampler *sampler, int cpu);
