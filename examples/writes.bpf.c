/* Adds up the bytes that each command asks to write to each descriptor. writes.lua loads it. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>
#include <hookperf.bpf.h>

struct write_limits {
    __u64 min_bytes;
};

struct write_key {
    char comm[16];
    __u32 fd;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct write_limits);
} config SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, struct write_key);
    __type(value, __u64);
} bytes SEC(".maps");

static void add_bytes(__u32 fd, __u64 count)
{
    struct write_key key = {.fd = fd};

    bpf_get_current_comm(key.comm, sizeof(key.comm));
    bpf_map_update_elem(&bytes, &key, &(__u64){0}, BPF_NOEXIST);

    __u64 *total = bpf_map_lookup_elem(&bytes, &key);
    if (total)
        __sync_fetch_and_add(total, count);
}

SEC("tracepoint/syscalls/sys_enter_write")
int on_write(struct syscall_trace_enter *call)
{
    const struct write_limits *limits = bpf_map_lookup_elem(&config, &(__u32){0});

    if (limits && hp_is_target() && call->args[2] >= limits->min_bytes)
        add_bytes(call->args[0], call->args[2]);
    return 1; /* zero would hide this write from every perf event on the machine */
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
