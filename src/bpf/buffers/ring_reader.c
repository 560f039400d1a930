#include <bpf/libbpf.h>
#include <errno.h>

#include "bpf/buffers/reader.h"

#define ROUND_BYTES (1U << 20)

struct ring_reader {
    struct buffer_reader reader;
    struct ring_buffer *ring;
    size_t size;
    struct buffer *records; /* of the present round, which ends when they reach `enough` */
    size_t enough;
};

/* libbpf reads for as long as a writer keeps ahead. An error stops it, after this record. */
static int on_record(void *context, void *bytes, size_t size)
{
    struct ring_reader *self = context;

    bpf_record_append(self->records, self->reader.buffer_id, bytes, size);
    return self->records->size < self->enough ? 0 : -EAGAIN;
}

static bool ring_collect(struct buffer_reader *reader, struct buffer *records, bool to_the_last)
{
    struct ring_reader *self = (struct ring_reader *)reader;

    /* A record takes as much room in the ring as its record does here. */
    self->records = records;
    self->enough = records->size + (to_the_last ? self->size : ROUND_BYTES);
    return ring_buffer__consume(self->ring) == -EAGAIN;
}

static void ring_free(struct buffer_reader *reader)
{
    ring_buffer__free(((struct ring_reader *)reader)->ring);
    free(reader);
}

struct buffer_reader *ring_reader_new(int map_fd, size_t ring_size)
{
    struct ring_reader *self = xzalloc(sizeof(*self));

    self->size = ring_size;
    self->ring = ring_buffer__new(map_fd, on_record, self, NULL);
    if (!self->ring) {
        fail_errno("cannot map the ring buffer");
        free(self);
        return NULL;
    }
    self->reader =
        (struct buffer_reader){0, ring_buffer__epoll_fd(self->ring), ring_collect, ring_free};
    return &self->reader;
}
