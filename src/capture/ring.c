#include "capture/ring.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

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

size_t ring_measure(struct ring *ring)
{
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    return ring->head - ring->control->data_tail;
}

char *ring_drain(struct ring *ring, char *out)
{
    size_t waiting = ring->head - ring->control->data_tail;
    size_t start = ring->control->data_tail & (ring->size - 1);
    size_t before_wrap = MIN(waiting, ring->size - start);

    memcpy(out, ring->data + start, before_wrap);
    memcpy(out + before_wrap, ring->data, waiting - before_wrap);
    __atomic_store_n(&ring->control->data_tail, ring->head, __ATOMIC_RELEASE);
    return out + waiting;
}
