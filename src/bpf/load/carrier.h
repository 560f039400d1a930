/*
 * A carrier is a perf event that records nothing, and only keeps a program attached. A tracepoint
 * or a probe runs its programs for as long as any event is open on it, enabled or not.
 */
#pragma once

#include <linux/perf_event.h>

#include "capture/target.h"
#include "stream/tracepoint.h"

#define MOST_PROGRAMS_ON_EVENT 64 /* the kernel's limit, for all its users together */

struct perf_event_attr carrier_attr(uint64_t tracepoint_id);

/* These give a descriptor. The program runs for all tasks on all CPUs, whatever `target` is. */
int carrier_open(const struct tracepoint *tracepoint, const struct target *target, int program);
/* On "sys_enter" or "sys_exit" of raw_syscalls, whose programs are never preempted. */
int carrier_open_syscalls(const char *name, const struct target *target, int program);
