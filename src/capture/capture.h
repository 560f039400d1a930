/*
 * The capture thread. It empties the rings into the backlog and stops the events when the
 * recording is over. It runs no Lua and never waits for the thread that does.
 */
#pragma once

#include "base/clock.h"
#include "capture/call_ring.h"
#include "capture/samplers.h"
#include "stream/order.h"

/*
 * The kernel stamps a record before it publishes it, and a virtual CPU can be descheduled in
 * between. Records are taken to be complete only up to this long ago.
 */
#define CAPTURE_LAG (25 * MILLISECOND)

enum capture_end {
    CAPTURE_RUNNING,
    CAPTURE_TARGET_ENDED,
    CAPTURE_DEADLINE,
    CAPTURE_REQUESTED,
};

struct capture_options {
    const struct event_set *events;
    struct call_ring *calls;
    int workload_fd;    /* a pidfd, or -1 */
    uint64_t delay_end; /* or TIME_NEVER */
    uint64_t deadline;  /* or TIME_NEVER */
    size_t backlog_limit;
    /* Called on the capture thread when the events have stopped or the backlog is over its limit.
     */
    void (*alert)(void *context);
    void *context;
    /* Unless NULL, called there between the stop and the last look at the rings. */
    void (*settle)(void);
};

struct capture;

struct capture *capture_start(struct samplers *samplers, const struct capture_options *options);
void capture_free(struct capture *capture);

/* The next chunk, or NULL. The last one has the horizon TIME_NEVER. */
struct chunk *capture_take(struct capture *capture);
int capture_ready_fd(const struct capture *capture);
size_t capture_backlog(const struct capture *capture);

/* These two are safe in a signal handler. */
void capture_hurry(struct capture *capture); /* empty the rings now */
void capture_stop(struct capture *capture);

enum capture_end capture_end(const struct capture *capture);
uint64_t capture_end_time(const struct capture *capture);
