/* A decoded sample. Lua reads these in place, so this header is also ffi.cdef text. */
#pragma once

#include "base/ctypes.h"

enum hp_verdict {
    HP_KEPT,
    HP_DROPPED,  /* by a filter */
    HP_SKIPPED,  /* kept, but its hooks were too far behind to see it */
    HP_UNJUDGED, /* lost, because its filters were too far behind to see it */
};

/* The pointers lead into the record. A member that the event does not record is zero. */
struct hp_sample {
    const struct record *record;
    const void *chain;  /* 64-bit addresses and context markers, leaf first */
    const uint8_t *raw; /* the tracepoint's fields */
    const void *rest;   /* what follows those: branches, registers, the user stack */
    uint64_t time;
    uint64_t ip;
    uint64_t addr;
    uint64_t period;
    int32_t pid, tid; /* -1 when not recorded */
    int32_t cpu;      /* -1 when not recorded */
    int32_t event;    /* the index in the event set */
    int32_t chain_length;
    int32_t raw_size;
    bool kernel;
    bool truncated;
    bool partial;    /* its chain says so, in any of the ways of enum chain_end */
    uint8_t verdict; /* enum hp_verdict */
};

enum hp_field_place {
    HP_FIELD_INLINE,
    HP_FIELD_TRAILING, /* from the offset to the end of the data */
    HP_FIELD_DYNAMIC,  /* the offset leads to a 16-bit position and a 16-bit length */
    HP_FIELD_RELATIVE, /* the same, with the position counted from after those four bytes */
};

enum hp_field_kind {
    HP_FIELD_INTEGER,
    HP_FIELD_STRING,
    HP_FIELD_LIST,
    HP_FIELD_BYTES,
    HP_FIELD_FLOAT,
};

/* Where a tracepoint keeps one field within a sample's raw data. */
struct hp_field {
    const char *name;
    const char *type; /* as the format declares it, without the bounds of an array; may be NULL */
    int32_t place;    /* enum hp_field_place */
    int32_t kind;     /* enum hp_field_kind */
    int32_t offset, size;
    int32_t width; /* of one integer: 1, 2, 4 or 8 */
    int32_t bits;  /* unless zero, only so many are used */
    int32_t shift; /* unless zero, they start so far into nine bytes */
    bool is_signed;
};
