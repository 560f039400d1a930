/* The syntax of -e: lists, {groups}, globs, /terms/ and :modifiers. */
#pragma once

#include "capture/sampling.h"
#include "stream/tracepoint.h"

struct event_spec {
    char *name;
    struct perf_event_attr attr; /* what to count; not yet how to sample it */
    struct sampling sampling;    /* what the terms said */
    struct tracepoint *tracepoint;
    int_list cpus;  /* where the PMU counts; empty for everywhere */
    int group_size; /* in a leader: itself and the specs that follow it. Else zero */
    bool chose_privilege;
    bool highest_precision;
};

typedef ARRAY(struct event_spec) event_specs;

/* Appends to `specs`, which the caller frees whether or not this fails. */
int event_specs_parse(const char *text, event_specs *specs);
void event_specs_free(event_specs *specs);
