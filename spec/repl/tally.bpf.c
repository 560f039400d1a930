#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <hookperf.bpf.h>

struct settings {
    __u32 step, limit;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct settings);
} settings SEC(".maps");

struct {
    __u64 calls, sum;
} tally;

SEC("tracepoint/syscalls/sys_enter_getppid")
int count(void *context)
{
    __u32 first = 0;
    const struct settings *chosen = bpf_map_lookup_elem(&settings, &first);

    if (chosen && hp_is_target()) {
        tally.calls++;
        tally.sum += chosen->step;
    }
    return 1;
}
