/* One CPU's ring buffer, which the kernel fills. */
#pragma once

#include <linux/perf_event.h>

#include "base/table.h"

struct ring {
    struct perf_event_mmap_page *control;
    const char *data;
    size_t size;
    uint64_t head; /* as of the last ring_measure() */
    int fd;        /* of the event that it was mapped from; not owned */
    int cpu;
    uint64_t lost_task_records; /* as far as tracking.c has asked */
    bool was_full; /* when it was last drained, it may have had no room for a task's record */
};

/* `size` is a power of two, and at least a page. Sets errno and no message. */
int ring_map(struct ring *ring, int fd, int cpu, size_t size);
void ring_unmap(struct ring *ring);

/*
 * `trimmed` has the events, by id, whose samples leave the ring without the room that their copy
 * of the stack has not used.
 */

/* How many bytes the whole records take that are waiting. */
size_t ring_measure(struct ring *ring, const struct table *trimmed);
/* Moves the measured records to `out`, and returns their end there. */
char *ring_drain(struct ring *ring, const struct table *trimmed, char *out);
