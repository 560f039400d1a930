/* Adds up the time from when a recorded thread blocks until it runs again, by stack. */
#include "shelf/scheduler.bpf.h"

#define DEEPEST_STACK 127

struct site {
    char comm[16];
    __u32 pid; /* as hookperf's PID namespace numbers it; zero outside that */
    __s32 user_stack, kernel_stack;
};

struct sleep {
    struct site site;
    __u64 since;
};

struct total {
    __u64 nanoseconds, count;
    __u64 since; /* of the first sleep */
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 65536);
    __type(key, __u32);
    __type(value, struct sleep);
} sleeping SEC(".maps");

/* offcpu.lua sizes these two. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct site);
    __type(value, struct total);
} totals SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_STACK_TRACE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, DEEPEST_STACK * sizeof(__u64));
} stacks SEC(".maps");

const volatile __u64 shortest;
__u64 missed;

static __u64 own_level;
static struct pid_namespace *own_namespace;

/* A task has one number for each level of namespace, from the first down to its own. */
static struct upid *number_at(struct pid *pid, __u64 level)
{
    return (void *)((char *)&pid->numbers + level * bpf_core_type_size(struct upid));
}

static __u32 process_id(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    struct upid *number = number_at(pid, own_level);

    if (BPF_CORE_READ(pid, level) < own_level || BPF_CORE_READ(number, ns) != own_namespace)
        return 0;
    return BPF_CORE_READ(number, nr);
}

/* Runs in hookperf's own thread. */
SEC("perfhook:record_start")
int find_namespace(void *context)
{
    struct task_struct *self = (void *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(self, thread_pid);

    own_level = BPF_CORE_READ(pid, level);

    struct upid *number = number_at(pid, own_level);
    own_namespace = BPF_CORE_READ(number, ns);
    return 0;
}

static void fall_asleep(void *context, struct task_struct *task, __u64 now)
{
    struct sleep sleep;

    __builtin_memset(&sleep, 0, sizeof(sleep));
    bpf_get_current_comm(sleep.site.comm, sizeof(sleep.site.comm));
    sleep.site.pid = process_id(task);
    sleep.site.user_stack = (__s32)bpf_get_stackid(context, &stacks, BPF_F_USER_STACK);
    sleep.site.kernel_stack = (__s32)bpf_get_stackid(context, &stacks, 0);
    sleep.since = now;
    if (bpf_map_update_elem(&sleeping, &(__u32){task->pid}, &sleep, BPF_ANY))
        __sync_fetch_and_add(&missed, 1);
}

static void add(const struct sleep *sleep, __u64 nanoseconds)
{
    struct total *total = bpf_map_lookup_elem(&totals, &sleep->site);

    if (!total) {
        bpf_map_update_elem(&totals, &sleep->site, &(struct total){0, 0, sleep->since},
                            BPF_NOEXIST);
        total = bpf_map_lookup_elem(&totals, &sleep->site);
    }
    if (total) {
        __sync_fetch_and_add(&total->nanoseconds, nanoseconds);
        __sync_fetch_and_add(&total->count, 1);
    } else {
        __sync_fetch_and_add(&missed, 1);
    }
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *previous, struct task_struct *next)
{
    __u64 now = bpf_ktime_get_ns();
    __u32 tid = next->pid;

    if (previous->pid && departure_of(previous, preempt) == BLOCKED && hp_is_target())
        fall_asleep(ctx, previous, now);

    const struct sleep *sleep = bpf_map_lookup_elem(&sleeping, &tid);
    if (sleep) {
        if (now >= sleep->since + shortest)
            add(sleep, now - sleep->since);
        bpf_map_delete_elem(&sleeping, &tid);
    }
    return 0;
}
