/* For BPF programs that walk the tasks. They run in hookperf's own thread. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct upid {
    int nr;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct task_struct {
    int pid;
    struct pid *thread_pid;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};
#pragma clang attribute pop

/* The id that hookperf knows the task by; zero if it cannot be read. */
static __always_inline __u32 tid_in_own_namespace(struct task_struct *task)
{
    struct task_struct *self = (struct task_struct *)bpf_get_current_task();
    __u32 tid = 0;

    /* A task has one number for each level of namespace, from the first down to its own. */
    __u64 level = BPF_CORE_READ(self, thread_pid, level);
    const char *numbers = (const char *)&BPF_CORE_READ(task, thread_pid)->numbers;
    const struct upid *number = (void *)(numbers + level * bpf_core_type_size(struct upid));

    bpf_core_read(&tid, sizeof(tid), &number->nr);
    return tid;
}
