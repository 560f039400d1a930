/* Adds tasks that are already running to the tracker's map, under the kernel's own ids for them. */
#include "bpf/load/task_ids.h"

#include <hookperf.bpf.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The threads to find, as hookperf's PID namespace numbers them. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u8);
} wanted SEC(".maps");

SEC("iter/task")
int seed(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    if (task && bpf_map_lookup_elem(&wanted, &(__u32){tid_in_own_namespace(task)}))
        bpf_map_update_elem(&hp_target_tasks, &(__u32){task->pid}, &(__u64){(__u64)task}, BPF_ANY);
    return 0;
}
