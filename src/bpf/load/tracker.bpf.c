/*
 * Follows the target's tasks through fork, exec and exit. An entry's value is the address of its
 * task, because a thread id can pass to another task before its last holder is freed.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <hookperf.bpf.h>

#include "relay_state.h"
#include "tracker_state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* BPF_PROG gives each program a context that these do not need. */
#pragma clang diagnostic ignored "-Wunused-parameter"

struct tracker_state state;

static __u32 id_of(const char *task)
{
    __u32 tid = 0;

    bpf_probe_read_kernel(&tid, sizeof(tid), task + state.pid_offset);
    return tid;
}

static void add(const char *task)
{
    __u32 tid = id_of(task);
    __u64 address = (__u64)task;

    if (bpf_map_update_elem(&hp_target_tasks, &tid, &address, BPF_ANY))
        __sync_fetch_and_add(&state.missed, 1);
}

static void drop(__u32 tid)
{
    bpf_map_delete_elem(&hp_target_tasks, &tid);
}

static int is_listed(const char *task, __u32 tid)
{
    const __u64 *address = bpf_map_lookup_elem(&hp_target_tasks, &tid);

    return address && *address == (__u64)task;
}

static int is_followed(const char *task)
{
    __u32 tid = id_of(task);

    return state.inherit && bpf_map_lookup_elem(&hp_target_tasks, &tid);
}

static void follow(const char *parent, const char *child)
{
    if (!is_followed(parent))
        drop(id_of(child));
    else if (!is_listed(child, id_of(child)))
        add(child);
}

/* Early enough for a script's hook on this tracepoint to ask about the child. */
SEC("raw_tp/sched_process_fork")
int BPF_PROG(on_fork, const char *parent, const char *child)
{
    follow(parent, child);
    return 0;
}

/*
 * While a task is preempted in one of these programs, the kernel skips that program on its CPU.
 * Here the parent holds a lock, so no child is ever missed.
 */
SEC("raw_tp/sched_wakeup_new")
int BPF_PROG(on_first_wakeup, const char *child)
{
    follow((const char *)bpf_get_current_task(), child);
    return 0;
}

static void add_if_held(const char *task)
{
    struct bpf_pidns_info own = {0};

    if (state.held_tid &&
        !bpf_get_ns_current_pid_tgid(state.namespace_device, state.namespace_inode, &own,
                                     sizeof(own)) &&
        own.pid == state.held_tid) {
        state.held_tid = 0;
        add(task);
    }
}

/* An exec renames its task right after enabling the events, and long before it is complete. */
SEC("raw_tp/task_rename")
int BPF_PROG(on_rename, const char *task)
{
    add_if_held(task);
    return 0;
}

/* A thread that calls exec takes over the id of its process's leader. */
SEC("raw_tp/sched_process_exec")
int BPF_PROG(on_exec, const char *task, __u32 old_tid)
{
    add_if_held(task); /* in case that program was skipped */
    if (old_tid != id_of(task)) {
        if (is_listed(task, old_tid))
            add(task);
        else
            drop(id_of(task));
        drop(old_tid);
    }
    return 0;
}

/* Later than exit, so that a task is a target up to its last context switch. */
SEC("raw_tp/sched_process_free")
int BPF_PROG(on_free, const char *task)
{
    if (is_listed(task, id_of(task)))
        drop(id_of(task));
    return 0;
}
