/* What the scheduler hooks need of the kernel's types. libbpf finds the real offsets at load. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <hookperf.bpf.h>

/* BPF_PROG gives each program a context that not all of them need. */
#pragma clang diagnostic ignored "-Wunused-parameter"

#define TASK_DEAD 0x80

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct task_struct {
    unsigned __state;
    int pid; /* the thread's id in the first PID namespace; zero in each CPU's idle task */
    struct pid *thread_pid;
    struct task_struct *group_leader;
};

struct task_struct___before_5_14 {
    long state;
};
#pragma clang attribute pop

enum departure {
    PREEMPTED,
    BLOCKED,
    ENDED,
};

/* Why a task leaves its CPU, from the arguments of sched_switch. */
static __always_inline enum departure departure_of(struct task_struct *task, bool preempt)
{
    struct task_struct___before_5_14 *old = (void *)task;
    long state = bpf_core_field_exists(task->__state) ? task->__state : BPF_CORE_READ(old, state);

    if (preempt || state == 0)
        return PREEMPTED;
    return state & TASK_DEAD ? ENDED : BLOCKED;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
