/* A ring buffer or a perf buffer, from which records are moved into memory. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "bpf/base/surface.h"

/* The buffer_id of the records that hold a struct buffer_loss. */
#define LOSS_BUFFER_ID 0

struct buffer_loss {
    uint64_t count;
    int cpu;
};

struct buffer_reader {
    uint32_t buffer_id; /* what its records are marked with */
    int ready_fd;
    /* Appends records, and returns even if writers keep up with it: true if more are waiting. */
    bool (*collect)(struct buffer_reader *reader, struct buffer *records, bool to_the_last);
    void (*free)(struct buffer_reader *reader);
};

struct buffer_reader *ring_reader_new(int map_fd, size_t ring_size);
struct buffer_reader *perf_reader_new(int map_fd, uint32_t max_entries);

static inline size_t bpf_record_span(size_t size)
{
    return sizeof(struct hp_bpf_record) + ALIGN_UP(size, 8);
}

static inline void bpf_record_append(struct buffer *records, uint32_t buffer_id, const void *bytes,
                                     size_t size)
{
    struct hp_bpf_record *record = buffer_extend(records, bpf_record_span(size));

    *record = (struct hp_bpf_record){.buffer_id = buffer_id, .size = size};
    memcpy(record + 1, bytes, size);
}
