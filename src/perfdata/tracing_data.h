/* The section that carries tracepoint formats, so that fields can be read on another machine. */
#pragma once

#include "base/buffer.h"
#include "stream/events.h"

/* `tracefs` is where the descriptions of ftrace's own headers are read; NULL leaves them blank. */
int tracing_data_encode(struct buffer *out, const struct event_set *events, const char *tracefs);

/* Gives each tracepoint event its format, if the section has it. */
int tracing_data_decode(const struct buffer *section, struct event_set *events);
