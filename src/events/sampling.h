/* How often an event is sampled and what each sample holds. */
#pragma once

#include "base/ctypes.h"

#define HIGHEST_FREQUENCY UINT64_MAX /* "max": whatever the kernel allows */
#define LARGEST_STACK_SIZE 65528     /* what the kernel copies at most */

enum call_graph {
    CALL_GRAPH_UNSET,
    CALL_GRAPH_NONE,
    CALL_GRAPH_FP,
    CALL_GRAPH_DEFERRED,
    CALL_GRAPH_DWARF,
    CALL_GRAPH_AUTO,
};

/* Zero means "not chosen here". */
struct sampling {
    uint64_t period;
    uint64_t frequency;
    enum call_graph call_graph;
    uint32_t stack_size; /* how much of the user stack is copied; for auto, zero is the default */
    const char *call_graph_text; /* as it was typed */
    bool data_address;
    bool all_user, all_kernel;
};

/* Each fills in a struct sampling, and has the form that a table of flags wants. */
int sampling_parse_period(void *sampling, const char *text);
int sampling_parse_frequency(void *sampling, const char *text); /* or "max" */
int sampling_parse_call_graph(void *sampling, const char *text);

/* Fills what `sampling` leaves open from `fallback`. */
void sampling_inherit(struct sampling *sampling, const struct sampling *fallback);
