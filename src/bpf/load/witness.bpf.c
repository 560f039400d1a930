/*
 * Before Linux 6.7 the kernel does not count the runs that it skips on a tracepoint. It skips all
 * the classic programs there or none, and never a raw one for their sake. So a classic program
 * notes each run, and a raw one, which comes after it, counts the hits that have no such note.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <hookperf.bpf.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct notes {
    __u64 runs;     /* more than one when an interrupt has come between the two programs */
    __u64 has_hits; /* the raw program is attached, so notes are being taken away */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct notes);
} notes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} skipped SEC(".maps");

SEC("tracepoint")
int on_run(void)
{
    struct notes *own = bpf_map_lookup_elem(&notes, &(__u32){0});

    if (own && (own->has_hits || !own->runs))
        __sync_fetch_and_add(&own->runs, 1);
    return 1;
}

static __always_inline int take_note(int is_for_everyone)
{
    struct notes *own = bpf_map_lookup_elem(&notes, &(__u32){0});
    __u64 *count = bpf_map_lookup_elem(&skipped, &(__u32){0});

    if (!own || !count)
        return 0;
    own->has_hits = 1;
    if (own->runs)
        __sync_fetch_and_add(&own->runs, -1);
    else if (is_for_everyone || hp_is_target())
        __sync_fetch_and_add(count, 1);
    return 0;
}

SEC("raw_tp")
int on_any_hit(void)
{
    return take_note(1);
}

SEC("raw_tp")
int on_target_hit(void)
{
    return take_note(0);
}
