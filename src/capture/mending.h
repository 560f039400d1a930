/*
 * Keeps names right when a full ring has lost task records. Any of those may have been an exec,
 * after which the old program's names would be given to the new one. So at each end of such a gap,
 * the stream stops while every process is compared with /proc. One that differs, or is gone, loses
 * its names from there up to the present, and gets those of /proc from the present on.
 *
 * All this is done with records, so the file reads the same later.
 */
#pragma once

#include "capture/target.h"
#include "stream/order.h"
#include "stream/tasks.h"

struct mending {
    const struct target *target;
    const struct event_set *events;
    const struct tasks *tasks;

    ARRAY(uint64_t) stops;  /* the times at which to compare, in order */
    uint64_t horizon;       /* how far the stream has been let go */
    uint64_t held_horizon;  /* how far it could go */
    uint64_t compared_time; /* when all processes were last compared */
    uint32_t last_serial;   /* of the processes that it covered */
    bool has_told;
};

/* Every captured chunk passes through here. It may get an earlier horizon. */
void mending_admit(struct mending *mending, struct chunk *chunk);

/* The chunk to feed before the next captured one, or NULL. */
struct chunk *mending_next(struct mending *mending);

void mending_free(struct mending *mending);
