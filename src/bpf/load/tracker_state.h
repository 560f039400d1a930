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
    __u64 namespace_device, namespace_inode; /* of hookperf's PID namespace */
    __u32 held_tid; /* the workload's id there, until its exec makes it a target */
    __u32 inherit;
    __u64 pid_offset; /* in struct task_struct */
    __u64 missed;     /* tasks for which the map had no room */
};
