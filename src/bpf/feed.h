/* A ring buffer or a perf buffer, from which records are moved into memory. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "bpf/surface.h"

/* The stream of the letters that hold a struct feed_loss. */
#define LOSS_STREAM 0

struct feed_loss {
    uint64_t count;
    int cpu;
};

struct feed {
    uint32_t stream; /* what its letters are marked with */
    int ready_fd;
    /* Appends letters, and ends whatever writers do. Returns whether more are known to wait. */
    bool (*collect)(struct feed *feed, struct buffer *letters, bool to_the_last);
    void (*free)(struct feed *feed);
};

struct feed *ring_feed_new(int map_fd, size_t ring_size);
struct feed *perf_feed_new(int map_fd, uint32_t max_entries);

static inline size_t letter_span(size_t size)
{
    return sizeof(struct hp_letter) + ALIGN_UP(size, 8);
}

static inline void letter_append(struct buffer *letters, uint32_t stream, const void *bytes,
                                 size_t size)
{
    struct hp_letter *letter = buffer_extend(letters, letter_span(size));

    *letter = (struct hp_letter){.stream = stream, .size = size};
    memcpy(letter + 1, bytes, size);
}
