/* Where an event's records keep each member. Decoding and encoding both go by this. */
#pragma once

#include "stream/records.h"

/* The members of fixed size, in bytes from the start of a sample. Zero for one that is absent. */
struct fixed_members {
    uint8_t identifier, ip, tid, time, addr, id, stream_id, cpu, period;
    uint8_t size; /* where the members of varying size begin */
};

/* The counter values of a sample (PERF_SAMPLE_READ), in 64-bit words. */
struct counter_members {
    bool is_group;  /* the first word is how many values there are; otherwise there is one */
    uint8_t first;  /* where the first value is */
    uint8_t id;     /* from a value to its id; zero if there are no ids */
    uint8_t stride; /* from a value to the next, or to the end */
};

struct sample_layout {
    struct fixed_members fixed;
    /* What ends every record that is no sample, as offsets back from that record's end. */
    struct fixed_members trailer;
    struct counter_members counters;
};

struct sample_layout sample_layout_of(const struct perf_event_attr *attr);

static inline uint64_t member_get(const void *base, int offset, uint64_t otherwise)
{
    return offset ? *(const loose_u64 *)((const char *)base + offset) : otherwise;
}

static inline void member_set(void *base, int offset, uint64_t value)
{
    if (offset)
        *(loose_u64 *)((char *)base + offset) = value;
}
