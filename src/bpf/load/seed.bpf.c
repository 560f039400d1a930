/* Adds tasks that are already running to the tracker's map, under the kernel's own ids for them. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <hookperf.bpf.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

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

/* The threads to find, as hookperf's PID namespace numbers them. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u8);
} wanted SEC(".maps");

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

    if (bpf_core_read(&tid, sizeof(tid), &number->nr) == 0 && bpf_map_lookup_elem(&wanted, &tid))
        bpf_map_update_elem(&hp_target_tasks, &(__u32){task->pid}, &(__u64){(__u64)task}, BPF_ANY);
    return 0;
}
