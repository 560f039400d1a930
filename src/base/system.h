/* What the running kernel says of itself and of its tasks. */
#pragma once

#include "base/ctypes.h"

/* `release` is as in "6.12" or "6.12.14". */
bool system_is_at_least(const char *release);
/* The inode of hookperf's PID namespace. Zero for the first one, whose ids are the kernel's own. */
uint32_t system_pid_namespace(void);
/*
 * From the text of /proc/TID/status, which may be NULL: the last number on the line with that
 * label, such as "NSpid". That lists an id for each level of namespace.
 */
long system_status_number(const char *status, const char *label, long fallback);
