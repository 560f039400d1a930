/* `hookperf list events`. */
#pragma once

#include "base/ctypes.h"

/* `pattern` is a glob, a part of a name, or a probe. Fails if nothing matches. */
int list_events(const char *pattern, bool is_verbose);
