/*
 * The thread that times hook calls. Hooks pay nothing for it: it looks at the call's serial now
 * and then, and sends a signal only once a call has gone on for too long.
 */
#pragma once

#include "script/surface.h"

struct watchdog;

/* These run in a signal handler on the thread that made the watchdog. One exists at a time. */
struct watchdog_alarms {
    void (*overdue)(enum hp_overrun overrun); /* again and again, while the call goes on */
    void (*overdue_finalizer)(enum hp_overrun overrun);
    void (*stuck)(void); /* instead, once that has not helped for a while */
};

/* `shortest_limit` decides how often it looks. */
struct watchdog *watchdog_new(const struct hp_shared *shared, uint64_t shortest_limit,
                              struct watchdog_alarms alarms);
void watchdog_free(struct watchdog *watchdog);

/* Until watchdog_rest(), each call may take `shared->time_limit`, unless it is `cancelled`. */
void watchdog_watch(struct watchdog *watchdog);
void watchdog_rest(struct watchdog *watchdog);
