/*
 * The records that kernel hooks send. They pass through the stream in time order, and are never
 * written to a file. lua/hookperf/kernel/compiler/sending.lua makes them. This is also cdef text.
 */
#pragma once

#include "base/ctypes.h"

enum {
    /* Far above the types of the kernel and of perf. */
    HP_RECORD_CALL = 0x48500001,
    HP_RECORD_STACK,

    HP_STACK_DEPTH = 127,
};

/* A call of a function from `hp.user`. Its arguments follow. */
struct __attribute__((packed)) hp_call_record {
    uint64_t header;
    uint64_t time;
    uint64_t number; /* says which call in which hook it is */
};

/* A stack that has just been given its id. Each list of frames ends at a zero. */
struct __attribute__((packed)) hp_stack_record {
    uint64_t header;
    uint64_t time;
    uint64_t id, pid;
    uint64_t caller; /* of a function that has no frame yet, or no longer; else zero */
    uint64_t kernel[HP_STACK_DEPTH], user[HP_STACK_DEPTH];
};

#ifndef HP_CDEF
#include "stream/chain.h"

static inline bool record_is_from_hook(const struct record *record)
{
    return (record->type == HP_RECORD_CALL && record->size >= sizeof(struct hp_call_record)) ||
           (record->type == HP_RECORD_STACK && record->size == sizeof(struct hp_stack_record));
}

/* Appends the record's frames, as the kernel writes those of a sample. */
static inline void stack_record_chain(const struct hp_stack_record *record, struct buffer *chain)
{
    buffer_append_u64(chain, PERF_CONTEXT_KERNEL);
    for (int i = 0; i < HP_STACK_DEPTH && record->kernel[i]; i++)
        buffer_append_u64(chain, record->kernel[i]);
    buffer_append_u64(chain, PERF_CONTEXT_USER);
    for (int i = 0; i < HP_STACK_DEPTH && record->user[i]; i++) {
        buffer_append_u64(chain, record->user[i]);
        /* Newer kernels find that caller by themselves. */
        if (i == 0 && record->caller && record->user[1] != record->caller)
            buffer_append_u64(chain, record->caller);
    }
}
#endif
