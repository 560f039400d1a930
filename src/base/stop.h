/*
 * Whether the run has been told to stop, and the waits that give way to that. Until then, hookperf
 * waits for a reader as long as it takes.
 */
#pragma once

#include "base/clock.h"

/* After a stop, a reader may take nothing for this long. */
#define STOP_PATIENCE (3 * SECOND)
/* After a signal, all readers together may keep hookperf waiting for this long. */
#define STOP_LONGEST_WAIT (10 * SECOND)

/* `signal` is zero if hookperf decided by itself. Safe in any thread and in a signal handler. */
void stop_request(int signal);
/* For --duration. A later call replaces the time. */
void stop_schedule(uint64_t time);

/* When the first request came; zero if none has. */
uint64_t stop_time(void);
/* The first request that was a signal, and when it came; zero if none was. */
int stop_signal(void);
uint64_t stop_signal_time(void);
/* Whether a request has come, or the scheduled time has. */
bool stop_is_due(void);

/*
 * As fd_write_all(), but once a stop is due, it gives up with ETIMEDOUT when the reader has taken
 * nothing for `patience`. With TIME_NEVER it never does. For the main thread only.
 */
size_t stop_write(int fd, const void *bytes, size_t size, uint64_t patience);
