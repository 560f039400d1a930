/* The running processes that the modules of hp.runtime read. runtime_surface.h has the rest. */
#pragma once

#include "base/ctypes.h"

/* Whether this user may not read its memory. */
bool process_memory_is_refused(int pid);
