/*
 * The syntax of -e: lists, {groups}, globs, /terms/, :modifiers, probes and filters. It looks at
 * nothing but the text, so a recording, a replay and a spec accept and refuse the same.
 */
#pragma once

#include "base/buffer.h"
#include "events/probe_spec.h"
#include "events/sampling.h"
#include "events/watchpoint.h"

/* The spec that stands for whatever the command line samples; in replay, for every event. */
#define DEFAULT_EVENTS "default"

/* One -e, or one call of hp.event. */
struct event_request {
    const char *spec;
    const char *name;    /* NULL to go by the spec */
    const char *filter;  /* for the kernel; may be NULL */
    const int *programs; /* unless NULL, the BPF program that filters each of its events */
    size_t program_count;
    struct sampling sampling;
    bool from_script;
    bool is_for_program; /* a BPF program will run at each hit */
};

enum event_kind {
    EVENT_GENERIC, /* one of events/names.h */
    EVENT_TRACEPOINT,
    EVENT_OF_PMU, /* a PMU, or one of its named events; only sysfs can tell which */
    EVENT_PROBE,
    EVENT_FILTER, /* the path of a BPF object, whose sections name events */
    EVENT_WATCHPOINT,
};

struct event_item {
    enum event_kind kind;
    char *text; /* as typed */
    char *base; /* without its terms and modifiers; of a probe, without binary and arguments */
    char *chosen_name;        /* by the request or a name= term; else NULL */
    struct sampling sampling; /* what the terms said */
    bool has_terms;           /* it has the slashes, though perhaps nothing between them */
    string_list pmu_terms;    /* the terms that are for the PMU, each NAME or NAME=VALUE */
    struct watchpoint watchpoint;
    struct buffer modifiers; /* its own letters, then those of its group */
    int group;               /* equal within one pair of braces; zero outside any */
};

typedef ARRAY(struct event_item) event_items;

/* Appends to `items`, which the caller frees whether or not this fails. */
int event_items_parse(const struct event_request *request, event_items *items);
void event_items_free(event_items *items);

#define AUTO_EVENT_ITEMS __attribute__((cleanup(event_items_free)))

/* What the event is called in a recording. */
const char *event_item_name(const struct event_item *item);

/* Fails if the request gives one name to several events. */
int event_request_check_count(const struct event_request *request, size_t events);
/* Fails, and suggests the nearest generic name. */
int event_fail_unknown(const char *name);
