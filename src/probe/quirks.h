/* What this kernel's uprobes do to some programs. */
#pragma once

#include "base/ctypes.h"

/* Whether a program can have turned them on. */
bool quirks_has_shadow_stacks(void);
/* Whether a trampoline is cheaper than a trap at a return, and no protection kills for one. */
bool quirks_favour_trampolines(void);
