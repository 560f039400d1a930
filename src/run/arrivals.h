/*
 * What a recording does with chunks as they arrive from the capture thread. The stream lags, and a
 * short process would be over before it came to them: so runtimes are attached here, and the kernel
 * is taught here. Hooks look ahead through this too.
 */
#pragma once

#include "run/delivery.h"
#include "run/hook_stacks.h"

/* How often the rings are emptied while runtimes_are_alert(). */
#define ALERT_ROUND_MILLISECONDS 2

/* The first three members are set by the owner, and the rest start as zeros. */
struct arrivals {
    struct hp_run *run;
    const struct live_options *options;
    const struct delivery *delivery;

    struct hook_stacks stacks; /* its lookahead is there from arrivals_begin() to arrivals_end() */
    uint64_t looked_time;      /* when that was last refreshed */
    double looked_serial;      /* and in which hook call */
    bool expects_runtime;
};

/* Attaches to the runtimes that run already before the events start, so no sample lacks them. */
void arrivals_prepare(struct arrivals *arrivals);
/* `existing` tells of what was there before the recording. */
void arrivals_begin(struct arrivals *arrivals, struct capture *capture,
                    const struct chunk *existing);
void arrivals_end(struct arrivals *arrivals);

/* Between two chunks. It may enter Lua. */
void arrivals_attach_runtimes(struct arrivals *arrivals);
/*
 * The first sample that a hook names has the kernel's symbols read, and more. A short script could
 * come and go meanwhile, so its runtime is seen to first. Only the first call does that.
 */
void arrivals_give_head_start(struct arrivals *arrivals, const struct capture *capture);

/* As capture_take() and capture_backlog(). */
struct chunk *arrivals_take(struct arrivals *arrivals);
size_t arrivals_backlog(const struct arrivals *arrivals);

/* As `look_ahead` and `look_ahead_stack` of a source. */
const struct space *arrivals_find_space(struct arrivals *arrivals, int pid, uint64_t address);
void arrivals_find_stack(struct arrivals *arrivals, uint64_t id);
