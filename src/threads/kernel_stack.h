/* /proc/TID/stack has names and offsets, where the rest of hookperf wants addresses. */
#pragma once

#include "symbols/symbolizer.h"

/*
 * Appends the frames in the text of such a file, with their context. `functions` starts zeroed, and
 * keeps their addresses for the next stack. Release it with table_free_values().
 */
void kernel_stack_append(struct symbolizer *symbolizer, struct table *functions, const char *text,
                         struct buffer *chain);
