/*
 * Follows the target's tasks through fork, exec and exit. An entry's value is the address of its
 * task, because a thread id can pass to another task before its last holder is freed.
 */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <hookperf.bpf.h>

#include "tracker_state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* BPF_PROG gives each program a context that these do not need. */
#pragma clang diagnostic ignored "-Wunused-parameter"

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

struct bpf_iter__task {
    struct task_struct *task;
};
#pragma clang attribute pop

struct tracker_state state;

/* The threads for `seed` to find, as hookperf's PID namespace numbers them. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u8);
} wanted SEC(".maps");

static void add(struct task_struct *task)
{
    __u32 tid = task->pid;
    __u64 address = (__u64)task;

    if (bpf_map_update_elem(&hp_target_tasks, &tid, &address, BPF_ANY))
        __sync_fetch_and_add(&state.missed, 1);
}

static void drop(__u32 tid)
{
    bpf_map_delete_elem(&hp_target_tasks, &tid);
}

static int is_listed(struct task_struct *task, __u32 tid)
{
    const __u64 *address = bpf_map_lookup_elem(&hp_target_tasks, &tid);

    return address && *address == (__u64)task;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    if (state.inherit && is_listed(parent, parent->pid))
        add(child);
    else
        drop(child->pid);
    return 0;
}

/* An exec renames its task right after enabling the events, and long before it is complete. */
SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task)
{
    if (state.held_task == (__u64)task) {
        state.held_task = 0;
        add(task);
    }
    return 0;
}

/* A thread that calls exec takes over the id of its process's leader. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_tid)
{
    if (old_tid != task->pid) {
        if (is_listed(task, old_tid))
            add(task);
        else
            drop(task->pid);
        drop(old_tid);
    }
    return 0;
}

/* Later than exit, so that a task is a target up to its last context switch. */
SEC("tp_btf/sched_process_free")
int BPF_PROG(on_free, struct task_struct *task)
{
    if (is_listed(task, task->pid))
        drop(task->pid);
    return 0;
}

/* Runs in hookperf's own thread, for each task in its PID namespace. */
SEC("iter/task")
int seed(struct bpf_iter__task *context)
{
    struct task_struct *self = (struct task_struct *)bpf_get_current_task();
    struct task_struct *task = context->task;
    __u32 tid = 0;

    if (!task)
        return 0;

    /* A task has one number for each level of namespace, from the first down to its own. */
    __u64 level = BPF_CORE_READ(self, thread_pid, level);
    const char *numbers = (const char *)&BPF_CORE_READ(task, thread_pid)->numbers;
    const struct upid *number = (void *)(numbers + level * bpf_core_type_size(struct upid));

    if (bpf_core_read(&tid, sizeof(tid), &number->nr) || !bpf_map_lookup_elem(&wanted, &tid))
        return 0;
    if (tid == state.held_tid)
        state.held_task = (__u64)task;
    else
        add(task);
    return 0;
}
