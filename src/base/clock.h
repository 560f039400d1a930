/* Time is CLOCK_MONOTONIC in nanoseconds, as in the recorded events and bpf_ktime_get_ns(). */
#pragma once

#include <time.h>

#include "base/ctypes.h"

#define MILLISECOND 1000000ULL
#define SECOND 1000000000ULL
#define TIME_NEVER UINT64_MAX

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* A timeout for poll() that ends no earlier than `deadline`, or after an hour. */
static inline int clock_milliseconds_until(uint64_t deadline)
{
    uint64_t now = clock_now();
    uint64_t left = deadline > now ? deadline - now : 0;

    return left > 3600 * SECOND ? 3600 * 1000 : (int)((left + MILLISECOND - 1) / MILLISECOND);
}
