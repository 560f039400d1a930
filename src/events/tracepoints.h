/* The running kernel's tracepoints, from tracefs, which is mounted if it has to be and may be. */
#pragma once

#include "events/names.h"
#include "stream/tracepoint.h"

typedef ARRAY(struct tracepoint *) tracepoint_list;

/* The mount point, if its events can be read. */
const char *tracepoints_directory(void);

/* Both names may be globs. Fails when nothing matches. */
int tracepoints_find(const char *system, const char *name, tracepoint_list *found);

/* The same for SYSTEM:NAME, which must have its colon. */
int tracepoints_find_named(const char *name, tracepoint_list *found);
int tracepoints_each(event_name_visitor *visit, void *context);
