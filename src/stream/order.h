/*
 * Puts records in time order. Each ring is almost sorted already, so the input is cut into
 * ascending stretches, and those are merged in place: no record is copied.
 */
#pragma once

#include "stream/events.h"

#define ORDER_LIMIT (512 << 20)

/* A time in which records of tasks and mappings may have been lost. `until` is zero for none. */
struct gap {
    uint64_t from, until;
};

/* Whole records, in the order in which they were read. */
struct chunk {
    struct chunk *next;
    uint64_t horizon; /* no later chunk holds a record from before this time */
    /* For a source that hands chunks over in another order than it read them. Else zero. */
    uint64_t rank;          /* rises in the order of reading */
    uint64_t previous_time; /* of the record before the first */
    bool is_sorted;         /* known to be, which saves a look at each record */
    struct gap gap;
    size_t size;
    size_t open_stretches;
    char bytes[];
};

struct chunk *chunk_new(size_t size);
struct chunk *chunk_from(const void *records, size_t size);

struct order;

struct order *order_new(const struct event_set *events);
void order_free(struct order *order);

/* Takes over the chunk, whose record sizes must have been checked. */
void order_push(struct order *order, struct chunk *chunk);

/*
 * The earliest record, unless that is after `horizon` and less than ORDER_LIMIT bytes are held.
 * Equal times keep their input order.
 */
const struct record *order_pop(struct order *order, uint64_t horizon);
/* Whether that limit has let a record go ahead of an earlier one. */
bool order_is_broken(const struct order *order);

/* The same in bulk: what order_pop() would give next, as far as it lies side by side. */
struct span order_peek(const struct order *order, uint64_t horizon);
/* Pops the records of that span before `next`, which are one or more. */
void order_skip(struct order *order, const struct record *next);

/* Frees what has been popped. Until this call, those records stay valid. */
void order_release(struct order *order);
