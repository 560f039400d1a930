#include "capture/call_ring.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/log.h"

static int take_record(void *context, void *record, size_t size)
{
    struct call_ring *ring = context;

    buffer_append(&ring->records, record, size);
    /* Programs may well write as fast as this reads, and the other rings need their turn. */
    return ring->records.size < ring->size ? 0 : -1;
}

int call_ring_watch(struct call_ring *ring, int epoll_fd)
{
    /* By the edge, since a ring that is being written to is hardly ever empty. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = ring->fd};

    ring->epoll_fd = epoll_fd;
    return ring->fd && epoll_fd ? epoll_ctl(epoll_fd, EPOLL_CTL_ADD, ring->fd, &event) : 0;
}

int call_ring_open(struct call_ring *ring, size_t size)
{
    if (ring->fd)
        return ring->fd;

    int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "hp_calls", 0, 0, size, NULL);
    if (fd < 0)
        return fail("cannot make the buffer for calls from the kernel: %m; try a smaller -m");
    ring->size = size;
    ring->fd = fd;
    return call_ring_watch(ring, ring->epoll_fd)
               ? fail_errno("cannot read the buffer for calls from the kernel")
               : fd;
}

void call_ring_drain(struct call_ring *ring)
{
    struct pollfd ready = {.fd = ring->fd, .events = POLLIN};

    ring->records.size = 0;
    /* Mapping it takes time and memory, and an aggregation's program seldom sends anything. */
    if (!ring->reader && ready.fd && poll(&ready, 1, 0) > 0) {
        ring->reader = ring_buffer__new(ready.fd, take_record, ring, NULL);
        if (!ring->reader && !ring->has_failed)
            log_error("cannot read the buffer for calls from the kernel: %m; try a smaller -m");
        ring->has_failed = !ring->reader;
    }
    if (ring->reader)
        ring_buffer__consume(ring->reader);
}

void call_ring_close(struct call_ring *ring)
{
    ring_buffer__free(ring->reader);
    if (ring->fd)
        close(ring->fd);
    buffer_free(&ring->records);
}
