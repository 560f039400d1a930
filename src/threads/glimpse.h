/*
 * What /proc shows of a thread at one moment. Nothing here stops it: a stop by ptrace would make
 * some of its calls fail with EINTR.
 */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "stream/records.h"

#define NO_SYSCALL (-1)

struct glimpse {
    int pid, tid;
    int inner_tid; /* the id that it has in its own PID namespace */
    char comm[COMM_SIZE];
    char state;        /* as ps shows it. R also for one that never held still to be read */
    uint64_t switches; /* how often it has left a CPU */

    /* The rest is known only of a blocked thread, as far as this user may see it. */
    long syscall;
    uint64_t arguments[6];
    uint64_t sp, pc;     /* zero when unknown, and in a kernel thread */
    struct buffer stack; /* from `sp` up */
    bool is_stack_cut;   /* it may go on beyond that copy */
    bool is_refused;     /* its registers and its memory are hidden from this user */
    char *kernel_stack;  /* the text of /proc/TID/stack, which takes root; or NULL */
    char *wchan;         /* without that, the kernel function in which it waits; or NULL */
};

/* False if the thread has gone. All that it gives was true at one time. */
bool glimpse_take(struct glimpse *glimpse, int tid);
/* The same with only the members above `syscall`, which is quicker. */
bool glimpse_take_state(struct glimpse *glimpse, int tid);
void glimpse_free(struct glimpse *glimpse);

static inline bool glimpse_is_blocked(const struct glimpse *glimpse)
{
    return !strchr("RZX", glimpse->state);
}

/* Whether the thread has not run since. */
bool glimpse_is_current(const struct glimpse *glimpse);

/* Reads the thread's memory as it is now. Returns how many bytes were there. */
size_t glimpse_read(const struct glimpse *glimpse, uint64_t address, void *bytes, size_t size);
