/* The PMUs that sysfs describes: their types, the bit layout of their terms, their named events. */
#pragma once

#include "base/memory.h"
#include "events/names.h"

/* How one PMU is asked for an event. A hybrid processor has a PMU for each kind of core. */
struct encoding {
    struct perf_event_attr attr;
    int_list cpus; /* where the PMU counts; empty for everywhere */
    bool is_core;  /* it belongs to the CPUs, unlike that of a memory controller */
};

typedef ARRAY(struct encoding) encodings;

/* These append to `list`, which the caller frees whether or not they fail. */

/*
 * For "cycles", "r1a8" or "mem-loads": on each kind of core that has it, or else on the first PMU
 * that does. If none does, it appends nothing.
 */
int pmu_encode_event(const char *name, const string_list *terms, encodings *list);
/* For "cpu/event=1/". Each term is NAME or NAME=VALUE. "armv8" also stands for "armv8_0". */
int pmu_encode_terms(const char *pmu, const string_list *terms, encodings *list);
void encodings_free(encodings *list);

/* Copies what may differ between the encodings of one event. */
void encoding_apply(const struct perf_event_attr *encoding, struct perf_event_attr *attr);

void pmu_events_each(event_name_visitor *visit, void *context);
