/* Sends a record for each file that the recorded tasks ask to open. opens.lua prints them. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>
#include <hookperf.bpf.h>

struct opening {
    char comm[16];
    char path[256];
};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} openings SEC(".maps");

SEC("tracepoint/syscalls/sys_enter_openat")
int on_openat(struct syscall_trace_enter *call)
{
    struct opening *record =
        hp_is_target() ? bpf_ringbuf_reserve(&openings, sizeof(*record), 0) : NULL;

    if (record) {
        bpf_get_current_comm(record->comm, sizeof(record->comm));
        bpf_probe_read_user_str(record->path, sizeof(record->path), (void *)call->args[1]);
        bpf_ringbuf_submit(record, 0);
    }
    return 0;
}

char LICENSE[] SEC("license") = "GPL";
