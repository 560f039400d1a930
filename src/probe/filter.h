/* The kernel's --filter sees a probe's fields as it stores them, which is without a bit-field's
 * sign. */
#pragma once

#include "stream/tracepoint.h"

/* The filter that makes the kernel keep what `filter` asks for, to be freed. NULL if there is none.
 */
char *probe_filter_translate(const char *filter, const struct tracepoint *tracepoint);
