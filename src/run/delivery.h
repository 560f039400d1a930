/* Takes the records of BPF buffers to their hooks, in turns with the samples. */
#pragma once

#include "bpf/buffers/poller.h"
#include "run/state.h"

struct delivery {
    struct hp_run *run;
    uint64_t next_turn; /* until then, the main thread belongs to samples and timers */
    uint64_t began;     /* when the records now being delivered had all arrived; else zero */
};

/* Delivers for a few milliseconds, or one hook call. Returns false if nothing was waiting. */
bool delivery_take_turn(struct delivery *delivery);
/* The same, unless the last turn took longer than the time since. */
void delivery_offer_turn(struct delivery *delivery);
/* Counts all that waits as lost. */
void delivery_give_up(struct delivery *delivery);
