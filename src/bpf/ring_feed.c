#include <bpf/libbpf.h>
#include <errno.h>

#include "bpf/feed.h"

#define ROUND_BYTES (1U << 20)

struct ring_feed {
    struct feed feed;
    struct ring_buffer *ring;
    size_t size;
    struct buffer *letters; /* of the present round, which ends when they reach `enough` */
    size_t enough;
};

/* libbpf reads for as long as a writer keeps ahead. An error stops it, after this record. */
static int on_record(void *context, void *bytes, size_t size)
{
    struct ring_feed *self = context;

    letter_append(self->letters, self->feed.stream, bytes, size);
    return self->letters->size < self->enough ? 0 : -EAGAIN;
}

static bool ring_collect(struct feed *feed, struct buffer *letters, bool to_the_last)
{
    struct ring_feed *self = (struct ring_feed *)feed;

    /* A record takes as much room in the ring as its letter does here. */
    self->letters = letters;
    self->enough = letters->size + (to_the_last ? self->size : ROUND_BYTES);
    return ring_buffer__consume(self->ring) == -EAGAIN;
}

static void ring_free(struct feed *feed)
{
    ring_buffer__free(((struct ring_feed *)feed)->ring);
    free(feed);
}

struct feed *ring_feed_new(int map_fd, size_t ring_size)
{
    struct ring_feed *self = xzalloc(sizeof(*self));

    self->size = ring_size;
    self->ring = ring_buffer__new(map_fd, on_record, self, NULL);
    if (!self->ring) {
        fail_errno("cannot map the ring buffer");
        free(self);
        return NULL;
    }
    self->feed = (struct feed){0, ring_buffer__epoll_fd(self->ring), ring_collect, ring_free};
    return &self->feed;
}
