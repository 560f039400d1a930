/* The latest records, held in memory, and the tasks as they were just before the first of them. */
#pragma once

#include "base/buffer.h"
#include "stream/events.h"
#include "stream/tasks.h"

/* A stretch of a recording, in nanoseconds or in bytes. At most one of the two is not zero. */
struct extent {
    uint64_t time;
    uint64_t size;
};

static inline bool extent_is_set(struct extent extent)
{
    return extent.time || extent.size;
}

/* "5s" and "5m" are times; "64M" is a size. */
int extent_parse(const char *text, struct extent *extent);

/* What a window of time may hold, however fast the events come. */
#define WINDOW_SIZE_MOST (1ULL << 30)

struct window;

struct window *window_new(const struct event_set *events, struct dso_set *dsos);
void window_free(struct window *window);
void window_resize(struct window *window, struct extent extent);

/* `records` are whole, and in time order. */
void window_append(struct window *window, const void *records, size_t size);

typedef void window_reader(void *context, const void *records, size_t size);

/*
 * Passes on a stream that stands alone: the earlier tasks and mappings, then what lies within the
 * extent as of `now`.
 */
void window_read(struct window *window, uint64_t now, window_reader *read, void *context);
/* The time from which window_read() has just passed on everything; zero if nothing has expired. */
uint64_t window_start(const struct window *window, uint64_t now);
