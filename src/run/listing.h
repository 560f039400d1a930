/* Samples as text, laid out as `perf script` does. */
#pragma once

#include "base/buffer.h"
#include "run/state.h"

/* Control characters, backslashes and bytes that are not UTF-8 become \xNN. */
void listing_append_escaped(struct buffer *out, const char *text);

/* Appends one line, or with a stack one more for each frame and an empty one. */
void listing_append(struct buffer *out, struct hp_run *run, const struct hp_sample *sample);
