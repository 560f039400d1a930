/*
 * The records that kernel hooks send. They pass through the stream in time order, and are never
 * written to a file; see saved.h for those that are. lua/hookperf/kernel/compiler/sending.lua makes
 * them. This is also cdef text.
 */
#pragma once

#include "stream/hook_stacks.h"

enum {
    /* Far above the types of the kernel and of perf. */
    HP_RECORD_CALL = 0x48500001,
    HP_RECORD_STACK,
    HP_RECORD_STACK_PIECE,
    HP_RECORD_RIDE,
};

/* A call of a function from `hp.user`. Its arguments follow. */
struct __attribute__((packed)) hp_call_record {
    uint64_t header;
    uint64_t time;
    uint64_t number; /* says which call in which hook it is */
};

#ifndef HP_CDEF
#include "stream/chain.h"

static inline bool record_is_from_hook(const struct record *record)
{
    return (record->type == HP_RECORD_CALL && record->size >= sizeof(struct hp_call_record)) ||
           (record->type == HP_RECORD_STACK && record->size == sizeof(struct hp_stack_record)) ||
           (record->type == HP_RECORD_RIDE && record->size == sizeof(struct hp_ride_record)) ||
           (record->type == HP_RECORD_STACK_PIECE && record->size >= sizeof(struct hp_stack_piece));
}
#endif
