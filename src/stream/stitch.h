/*
 * Joins samples with their deferred user frames. The kernel ends such a sample's chain with a
 * cookie, and sends the frames under that cookie when the thread returns to user space. To keep
 * time order, everything after a sample that waits, waits too.
 */
#pragma once

#include "base/clock.h"
#include "stream/order.h"

/* Past either limit, the oldest sample goes on as truncated. */
#define STITCH_WAIT SECOND
#define STITCH_MEMORY (32 << 20)

struct stitch;

/* The arguments outlive it. */
struct stitch *stitch_new(const struct event_set *events, struct order *order);
void stitch_free(struct stitch *stitch);

/* As order_pop(), but without a record or a chain that speaks of deferring. */
const struct record *stitch_pop(struct stitch *stitch, uint64_t horizon);

/* After stitch_pop() has returned NULL: the time up to which everything has been popped. */
uint64_t stitch_horizon(const struct stitch *stitch, uint64_t horizon);

/* Frees what has been popped. Until this call and order_release(), those records stay valid. */
void stitch_release(struct stitch *stitch);
