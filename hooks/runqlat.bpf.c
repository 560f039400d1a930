/*
 * Counts how long recorded threads wait for a CPU. hp_is_target() speaks only for the running
 * thread, so a thread is followed once it has run or been forked, and a wait is counted when the
 * turn that it led to is over.
 */
#include "shelf/scheduler.bpf.h"

#define SLOTS 64

struct turn {
    __u64 queued_at; /* zero while the thread runs or sleeps */
    __u64 waited;    /* for the present turn; zero if that is not known */
};

struct slot {
    __u64 count;
    __u64 nanoseconds;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 65536);
    __type(key, __u32);
    __type(value, struct turn);
} turns SEC(".maps");

/* Slot n holds the waits from 2^n nanoseconds up to twice that. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SLOTS);
    __type(key, __u32);
    __type(value, struct slot);
} slots SEC(".maps");

__u64 missed;

static void count(__u64 waited)
{
    __u32 power = 0;

    for (int step = SLOTS / 2; step; step /= 2)
        power += waited >> (power + step) ? step : 0;

    struct slot *slot = bpf_map_lookup_elem(&slots, &power);
    if (slot) {
        slot->count++;
        slot->nanoseconds += waited;
    }
}

static void follow(__u32 tid, __u64 queued_at)
{
    if (bpf_map_update_elem(&turns, &tid, &(struct turn){queued_at, 0}, BPF_ANY))
        __sync_fetch_and_add(&missed, 1);
}

static void end_turn(__u32 tid, enum departure departure, __u64 now)
{
    struct turn *turn = bpf_map_lookup_elem(&turns, &tid);
    bool is_target = tid && hp_is_target();

    if (is_target && turn && turn->waited)
        count(turn->waited);
    if (is_target && departure != ENDED)
        follow(tid, departure == PREEMPTED ? now : 0);
    else if (turn)
        bpf_map_delete_elem(&turns, &tid);
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_new_task, struct task_struct *task)
{
    if (hp_is_target())
        follow(task->pid, bpf_ktime_get_ns());
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    struct turn *turn = bpf_map_lookup_elem(&turns, &(__u32){task->pid});

    if (turn && !turn->queued_at)
        turn->queued_at = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *previous, struct task_struct *next)
{
    __u64 now = bpf_ktime_get_ns();

    end_turn(previous->pid, departure_of(previous, preempt), now);

    struct turn *turn = bpf_map_lookup_elem(&turns, &(__u32){next->pid});
    if (turn && turn->queued_at)
        *turn = (struct turn){.waited = now > turn->queued_at ? now - turn->queued_at : 1};
    return 0;
}
