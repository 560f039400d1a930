#include "capture/ring.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "stream/user_state.h"

#define LARGEST_TASK_RECORD (PATH_MAX + 256)

int ring_map(struct ring *ring, int fd, int cpu, size_t size)
{
    size_t page = getpagesize();
    char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED)
        return -1;
    *ring = (struct ring){
        .control = (void *)memory,
        .data = memory + page,
        .size = size,
        .fd = fd,
        .cpu = cpu,
    };
    return 0;
}

void ring_unmap(struct ring *ring)
{
    munmap(ring->control, getpagesize() + ring->size);
}

static size_t copy(const struct ring *ring, uint64_t position, size_t size, char *out)
{
    size_t start = position & (ring->size - 1);
    size_t before_wrap = MIN(size, ring->size - start);

    if (out) {
        memcpy(out, ring->data + start, before_wrap);
        memcpy(out + before_wrap, ring->data, size - before_wrap);
    }
    return size;
}

/* Returns the size of the measured records. Unless `out` is NULL, it copies them there. */
static size_t copy_waiting(const struct ring *ring, const struct table *trimmed, char *out)
{
    uint64_t position = ring->control->data_tail;
    size_t size = 0;

    if (!trimmed->count)
        return copy(ring, position, ring->head - position, out);
    while (position < ring->head) {
        size_t start = position & (ring->size - 1);
        const struct record *record = (const struct record *)(ring->data + start);
        /* A sample begins with its id. One that wraps round is left as it is. */
        const struct event *event =
            record->type == PERF_RECORD_SAMPLE && start + record->size <= ring->size
                ? table_get(trimmed, *(const loose_u64 *)(record + 1))
                : NULL;
        char *to = out ? out + size : NULL;

        size += event ? user_state_trim(event, record, to) : copy(ring, position, record->size, to);
        position += record->size;
    }
    return size;
}

size_t ring_measure(struct ring *ring, const struct table *trimmed)
{
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    return copy_waiting(ring, trimmed, NULL);
}

char *ring_drain(struct ring *ring, const struct table *trimmed, char *out)
{
    size_t size = copy_waiting(ring, trimmed, out);
    uint64_t tail = ring->control->data_tail;

    __atomic_store_n(&ring->control->data_tail, ring->head, __ATOMIC_SEQ_CST);
    /* Read again, since the ring may have filled up during the copy. */
    ring->was_full = __atomic_load_n(&ring->control->data_head, __ATOMIC_SEQ_CST) - tail >
                     ring->size - MIN(ring->size / 4, LARGEST_TASK_RECORD);
    return out + size;
}
