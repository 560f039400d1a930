/* The BPF ring buffer through which kernel hooks send their records. Most runs never open it. */
#pragma once

#include <bpf/libbpf.h>
#include <stdatomic.h>

#include "base/buffer.h"

/* A zeroed one is closed. */
struct call_ring {
    _Atomic int fd;
    struct ring_buffer *reader; /* the capture thread's, from the first record on */
    bool has_failed;
    size_t size;
    int epoll_fd; /* the capture thread's; zero until that runs */
    struct buffer records;
};

/* Returns the map's descriptor, which the ring keeps. `size` is a power of two. */
int call_ring_open(struct call_ring *ring, size_t size);
void call_ring_close(struct call_ring *ring);

/* From now on the epoll set wakes when a program asks for the ring to be emptied. */
int call_ring_watch(struct call_ring *ring, int epoll_fd);
/* On the capture thread: moves what the ring holds to `records`, in place of what was there. */
void call_ring_drain(struct call_ring *ring);
