/* The section that carries tracepoint formats, so that fields can be read on another machine. */
#pragma once

#include "base/buffer.h"
#include "stream/events.h"

/* `tracefs` is where the descriptions of ftrace's own headers are read; perf insists on them. */
int tracing_data_encode(struct buffer *out, const struct event_set *events, const char *tracefs);
