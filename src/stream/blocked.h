/*
 * The record of a thread that was already blocked when the recording began. It is a switch out of
 * the CPU, with a body that the kernel's own lack. Readers find the trailer from a record's end, so
 * to any perf it is an ordinary switch.
 */
#pragma once

#include "stream/chain.h"
#include "stream/events.h"

#define BLOCKED_MARK 0x64656b636f6c6268ULL /* "hblocked" */

struct RECORD_LAYOUT futex_call {
    uint64_t address; /* zero if the thread waits on none */
    uint32_t op, value;
};

struct RECORD_LAYOUT blocked_record {
    struct record header;
    uint64_t mark;
    struct futex_call futex;
    int32_t kernel_tid; /* zero when unknown */
    uint32_t length;
    uint64_t chain[];
};

/* NULL for any other record. */
static inline const struct blocked_record *blocked_record_of(const struct record *record)
{
    const struct blocked_record *blocked = (const void *)record;
    bool fits = record->type == PERF_RECORD_SWITCH && record->size >= sizeof(*blocked) &&
                blocked->mark == BLOCKED_MARK &&
                blocked->length <= (record->size - sizeof(*blocked)) / sizeof(uint64_t);

    return fits ? blocked : NULL;
}

static inline struct chain blocked_chain(const struct blocked_record *blocked)
{
    return (struct chain){(const void *)(blocked + 1), blocked->length};
}
