/* The global variable of tracker.bpf.c, which tracker.c reads and writes. */
#pragma once

#include <linux/types.h>

struct tracker_state {
    __u64 held_task; /* the workload, until its exec makes it a target */
    __u32 held_tid;  /* the same, as hookperf's PID namespace numbers it */
    __u32 inherit;
    __u64 missed; /* tasks for which the map had no room */
};
