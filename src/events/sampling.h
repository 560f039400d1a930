/* How often an event is sampled and what each sample holds. */
#pragma once

#include <linux/perf_event.h>

#include "base/ctypes.h"

/* Every event has these, so that all records but samples end in the same trailer. */
#define COMMON_SAMPLE_TYPE \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

enum call_graph {
    CALL_GRAPH_UNSET,
    CALL_GRAPH_NONE,
    CALL_GRAPH_FP,
    CALL_GRAPH_DEFERRED,
    CALL_GRAPH_DWARF,
};

/* Zero means "not chosen here". */
struct sampling {
    uint64_t period;
    uint64_t frequency;
    enum call_graph call_graph;
    uint32_t stack_size; /* how much of the user stack CALL_GRAPH_DWARF copies */
    bool data_address;
};

int sampling_parse_period(struct sampling *sampling, const char *text);
int sampling_parse_frequency(struct sampling *sampling, const char *text); /* or "max" */
int sampling_parse_call_graph(struct sampling *sampling, const char *text);

/* Fills what `sampling` leaves open from `fallback`. */
void sampling_inherit(struct sampling *sampling, const struct sampling *fallback);

/* The attr must have its type already. */
void sampling_apply(const struct sampling *sampling, struct perf_event_attr *attr);
void sampling_apply_call_graph(const struct sampling *sampling, struct perf_event_attr *attr);
