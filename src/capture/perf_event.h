/* perf_event_open: what this kernel lets this user ask for, and why it said no. */
#pragma once

#include <linux/perf_event.h>
#include <pthread.h>

#include "base/ctypes.h"

struct kernel_support {
    bool kernel_samples;  /* else only user space may be sampled */
    bool lost_counts;     /* PERF_FORMAT_LOST, Linux 6.0 */
    bool build_ids;       /* in MMAP2 records, Linux 5.12 */
    bool deferred_stacks; /* Linux 6.19, on some architectures */
};

/* Finds out on the first call. Fails if this user may not use perf events at all. */
const struct kernel_support *perf_event_support(void);

/*
 * The first event on a task, after a second without any on the machine, waits some 15 ms for the
 * scheduler to be patched. This has a thread sit that out meanwhile. Zero if there is none to join.
 */
pthread_t perf_event_warm_up(void);

/* It counts nothing, so anyone may open it on a task of theirs. For trying what is allowed. */
static inline struct perf_event_attr perf_event_dummy(void)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
}

/* Returns the descriptor, or -1 with errno set and no message. */
int perf_event_open(const struct perf_event_attr *attr, int pid, int cpu, int group_fd,
                    unsigned long flags);

/* Whether the event can be opened on the calling thread. Sets errno if not. */
bool perf_event_try(const struct perf_event_attr *attr);

/* Turns errno into a message. `tid` is zero for oneself and negative for whole CPUs. */
int perf_event_explain(const char *name, const struct perf_event_attr *attr, int tid);
