/*
 * How far the stream has got: its clock, and the batch of samples on its way through the hooks.
 * A run owns this, and the script engine and Lua work in it, so this header is also ffi.cdef text.
 */
#pragma once

#include "stream/hook_records.h"
#include "stream/sample.h"
#include "stream/saved.h"

enum {
    HP_BATCH_SIZE = 1024, /* small enough to stay in the cache between decoding and writing */
};

struct hp_stream {
    /* Lua delivers the samples from `cursor` up to `limit`, or until it is interrupted. */
    int32_t cursor, limit, count;
    int32_t interrupted; /* any thread or signal handler may set it */
    bool dispatching;

    bool stopped;    /* the run has ended here, and nothing later is delivered or written */
    uint64_t origin; /* the raw time at which the clock is 0 */
    double now;      /* the clock, in nanoseconds, while no sample is being dispatched */

    struct hp_sample samples[HP_BATCH_SIZE];

    /* The calls from kernel hooks, and their saved events, that come before those samples. */
    int32_t call_cursor, call_count;
    const struct hp_call_record *calls[HP_BATCH_SIZE];
};

#ifndef HP_CDEF
/* Makes Lua return after the sample or timer under way. Safe in any thread and in a handler. */
static inline void stream_interrupt(struct hp_stream *stream)
{
    __atomic_store_n(&stream->interrupted, true, __ATOMIC_RELAXED);
}

/* A raw time on the stream's clock. */
static inline double stream_clock_at(const struct hp_stream *stream, uint64_t time)
{
    return (double)(int64_t)(time - stream->origin);
}

/* The clock never goes back, and stands still once the run has stopped. */
static inline void stream_advance(struct hp_stream *stream, uint64_t time)
{
    if (!stream->stopped && stream_clock_at(stream, time) > stream->now)
        stream->now = stream_clock_at(stream, time);
}

/* The present as a raw time. */
static inline uint64_t stream_time(const struct hp_stream *stream)
{
    uint64_t now = stream->origin + (uint64_t)stream->now;
    uint64_t sample = stream->dispatching ? stream->samples[stream->cursor].time : 0;

    return sample > now ? sample : now;
}
#endif
