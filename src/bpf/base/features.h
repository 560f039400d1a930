/* What this kernel's BPF can do, and where it has to be mistrusted. Each is found out once. */
#pragma once

#include "base/ctypes.h"

struct bpf_features {
    bool reads_task;   /* programs can use the running task and its registers as plain memory */
    bool allocates;    /* a tracing program may use a hash map that is not allocated up front */
    bool exchanges;    /* there is an atomic compare-and-exchange */
    bool has_loops;    /* the verifier takes a loop with `may_goto` for as short */
    bool mixes_calls;  /* a program may both call functions and make tail calls */
    bool counts_skips; /* `recursion_misses` has the skipped runs of tracepoints and kprobes */
    bool preempts;     /* a task can be preempted almost anywhere in the kernel */
    /*
     * A task can be preempted in a program on a raw system call tracepoint, or on that of one call.
     * Until it runs again, the kernel skips that program for all other tasks on its CPU.
     */
    bool preempts_syscalls;
};

const struct bpf_features *bpf_features(void);
