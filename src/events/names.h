/* The hardware, software and cache events that have the same names on every machine. */
#pragma once

#include <linux/perf_event.h>

#include "base/ctypes.h"

/* Sets the attr's type and config, if the name is one of these or a raw code such as "r1a8". */
bool event_name_resolve(const char *name, struct perf_event_attr *attr);

/* Whether it is a software event such as page-faults, and no clock. */
static inline bool event_counts_occurrences(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config != PERF_COUNT_SW_CPU_CLOCK &&
           attr->config != PERF_COUNT_SW_TASK_CLOCK;
}

typedef void event_name_visitor(const char *name, const char *kind, void *context);
/* A visitor whose context is a struct suggestion. */
void event_name_suggest(const char *name, const char *kind, void *suggestion);
void event_names_each(event_name_visitor *visit, void *context);
