/* What the tracker's programs and hookperf share. */
#pragma once

#include <linux/types.h>

/* As in <hookperf.bpf.h>, which only a BPF compiler can read. */
enum scope {
    SCOPE_NONE,
    SCOPE_TASKS,
    SCOPE_ALL,
    SCOPE_CGROUP
};

/* The global variable of tracker.bpf.c. */
struct tracker_state {
    __u64 held_task; /* the workload, until its exec makes it a target */
    __u32 held_tid;  /* the same, as hookperf's PID namespace numbers it */
    __u32 inherit;
    __u64 missed; /* tasks for which the map had no room */
};
