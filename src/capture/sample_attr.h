/* Asks the kernel for a rate, and for what each sample is to hold. */
#pragma once

#include <linux/perf_event.h>

#include "events/sampling.h"

/* Every event has these, so that all records but samples end in the same trailer. */
#define COMMON_SAMPLE_TYPE \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

/* The attr must have its type already. */
void sampling_apply(const struct sampling *sampling, struct perf_event_attr *attr);
void sampling_apply_call_graph(const struct sampling *sampling, struct perf_event_attr *attr);
/* Newer kernels refuse an ordinary user a stack that could hold kernel frames. */
void sampling_confine_stacks(struct perf_event_attr *attr);
