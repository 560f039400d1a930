/*
 * Time is CLOCK_MONOTONIC in nanoseconds, as in the recorded events and bpf_ktime_get_ns(). Those
 * know no time namespace, so neither does this.
 */
#pragma once

#include <time.h>

#include "base/ctypes.h"

#define MILLISECOND 1000000ULL
#define SECOND 1000000000ULL
#define TIME_NEVER UINT64_MAX

/* How far CLOCK_MONOTONIC is ahead in this process. clock_init() sets it. */
extern int64_t clock_own_offset;

void clock_init(void);

/* The same for a process as /proc names it. One that is gone is taken to have had our clock. */
int64_t clock_offset_of(const char *process);

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC) - clock_own_offset;
}

/* In nanoseconds since 1970. */
static inline uint64_t clock_date_of(uint64_t time)
{
    return clock_read(CLOCK_REALTIME) - (clock_now() - time);
}

/* For a call that waits until an absolute time of CLOCK_MONOTONIC. */
static inline struct timespec clock_timespec(uint64_t deadline)
{
    uint64_t own = deadline + clock_own_offset;

    return (struct timespec){(time_t)(own / SECOND), (long)(own % SECOND)};
}

/* A timeout for poll() that ends no earlier than `deadline`, or after an hour. */
static inline int clock_milliseconds_until(uint64_t deadline)
{
    uint64_t now = clock_now();
    uint64_t left = deadline > now ? deadline - now : 0;

    return left > 3600 * SECOND ? 3600 * 1000 : (int)((left + MILLISECOND - 1) / MILLISECOND);
}
