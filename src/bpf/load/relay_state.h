/* What a relay's programs share with filters and with hookperf. See relay.h. */
#pragma once

#include <linux/types.h>

/* In hp_target_verdict. A filter that finds it set drops a sample there, and returns 1. */
enum relay_verdict {
    RELAY_IDLE,
    RELAY_DROPS,
    RELAY_KEEPS,
};

#define RELAY_MOST_VARYING 16

/* A field of varying length. Of a system call, it is a copy of what an argument points to. */
struct relay_varying {
    __u16 offset;   /* of its locator */
    __u16 argument; /* the offset of that argument */
    __u8 is_relative;
    __u8 is_buffer; /* the next argument is its size */
};

/* The raw data of one tracepoint. */
struct relay_layout {
    __u64 period;
    __u16 id, size;
    __u32 varying_count;
    struct relay_varying varying[RELAY_MOST_VARYING];
};

struct relay_settings {
    __u32 is_for_syscalls;
    __u32 cpu_count;
    __u32 compat_offset, compat_flag; /* in a task */
};

#ifdef __bpf__
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, 4);
    __uint(value_size, 8);
} hp_target_verdict SEC(".maps");
#endif
