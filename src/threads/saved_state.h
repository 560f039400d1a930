/* What saved.bpf.c writes for each thread. */
#pragma once

#include <linux/types.h>

struct saved_thread {
    __u32 tid;        /* in hookperf's PID namespace */
    __u32 kernel_tid; /* in the first */
    __u64 switches;
    __u64 thread_pointer;
    __u64 words[33]; /* the start of its `struct pt_regs` */
};
