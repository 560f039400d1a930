/* The events that a request stands for on this machine, ready to be opened. */
#pragma once

#include <linux/perf_event.h>

#include "capture/relay_port.h"
#include "events/pmu.h"
#include "events/syntax.h"
#include "probe/event.h"
#include "probe/resolve.h"
#include "stream/tracepoint.h"

struct event_spec {
    char *name;
    struct perf_event_attr attr; /* what to count; not yet how to sample it */
    struct sampling sampling;    /* what the terms said */
    struct tracepoint *tracepoint;
    struct probe *probe;
    struct probe_event *probe_event; /* once the probe is realized, as is its `tracepoint` */
    int program_fd;                  /* the BPF program that filters it; else zero */
    bool returns_verdict;            /* that program cannot give its verdict to a relay */
    encodings encodings;             /* of a hardware event; else empty */
    int group_size;         /* in a leader: itself and the specs that follow it. Else zero */
    bool is_for_every_core; /* it names no PMU, and cores have it */
    bool chose_privilege, chose_guests;
    bool highest_precision;
};

typedef ARRAY(struct event_spec) event_specs;

struct filter_loader {
    void *context;
    /* Loads the BPF object of `-e prog.bpf.c`, and appends the events that it filters. */
    int (*load)(void *context, const char *path, event_specs *specs);
    int (*relay)(void *context, const struct relay_request *request, struct relay_port *port);
};

/* Appends to `specs`, which the caller frees whether or not this fails. `loader` may be NULL. */
int event_specs_resolve(const struct event_request *request, const struct probe_search *search,
                        const struct filter_loader *loader, event_specs *specs);
/* Makes a tracepoint of a probe. Other events need nothing. */
int event_spec_realize(struct event_spec *spec);
void event_specs_free(event_specs *specs);
