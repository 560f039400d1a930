/* The PMUs that sysfs describes: their types, the bit layout of their terms, their named events. */
#pragma once

#include "base/memory.h"
#include "events/names.h"

/* Sets the attr's type. `cpus` gets the CPUs that the PMU is limited to, if it is. */
int pmu_resolve(const char *pmu, struct perf_event_attr *attr, int_list *cpus);

/* Applies a format term such as "umask", or one of the PMU's named events. `value` may be NULL. */
int pmu_apply_term(const char *pmu, const char *term, const char *value,
                   struct perf_event_attr *attr);

/* The first PMU that has an event of this name, to be freed; or NULL. */
char *pmu_with_event(const char *name);

void pmu_events_each(event_name_visitor *visit, void *context);
