/* Making the records that the kernel would have written, had it been recording then. */
#pragma once

#include "base/buffer.h"
#include "stream/blocked.h"
#include "stream/decode.h"
#include "stream/tasks.h"

struct encoder {
    struct buffer *out;
    const struct event *event; /* decides the layout of each record's trailer */
    struct stamp stamp;
};

/* The inverse of sample_decode(), for an event that has no counter values, and whose `rest` is at
 * most the id of a cgroup. */
int encode_sample(struct buffer *out, const struct event *event, const struct hp_sample *sample);

/* Tells of a task that was there before the recording. */
void encode_fork(const struct encoder *encoder, int pid, int tid, int ppid, int ptid);
/* The same for a process that starts out with the mappings that its parent has now. */
void encode_inheriting_fork(const struct encoder *encoder, int pid, int ppid);
void encode_comm(const struct encoder *encoder, int pid, int tid, const char *comm);
/* With KERNEL_PID, a mapping of the kernel, of a module or of a BPF program. */
void encode_mapping(const struct encoder *encoder, int pid, const struct mapping *mapping);
void encode_cgroup(const struct encoder *encoder, uint64_t id, const char *path);
/* See stream/blocked.h. A chain that the record has no room for is cut. */
void encode_blocked(const struct encoder *encoder, struct chain chain, struct futex_call futex,
                    int kernel_tid);
void encode_lost(const struct encoder *encoder, uint64_t count);

/* Records that bring a reader to the present state, for a file that starts in mid-recording. */
void restate_tasks(const struct encoder *encoder, const struct tasks *tasks);
