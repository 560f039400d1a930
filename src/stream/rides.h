/*
 * Ties the stacks that riders have unwound (bpf/load/riders.h) to their samples. A ride comes just
 * before its sample, and has only the id of a chain, which was sent when it was new.
 */
#pragma once

#include "base/table.h"
#include "stream/hook_records.h"

/* A zeroed one is empty. */
struct rides {
    struct table latest; /* by thread and kind, until the sample takes it */
    /* By id. The kernel's ids change every few seconds, so two generations are enough. */
    struct table chains, older_chains;
    uint64_t generation_time;
};

void rides_note(struct rides *rides, const struct hp_ride_record *ride);
/* The id that belongs to a sample, which is given out once. Zero if there is none. */
uint64_t rides_take(struct rides *rides, int tid, enum hp_rider_kind kind);

void rides_keep_chain(struct rides *rides, uint64_t id, struct chain chain);
/* It has no words if it is not known. */
struct chain rides_chain(const struct rides *rides, uint64_t id);
void rides_free(struct rides *rides);
