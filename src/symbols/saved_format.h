/*
 * The section of a recording that --names fills; docs/files.md describes it. After the header come
 * the origins, the places, the frames and the strings. A string is given as its offset among those,
 * where zero is the empty string and stands for one that is unknown.
 */
#pragma once

#include "symbols/symbolizer.h"

struct saved_header {
    uint32_t origins, places, frames, string_bytes;
};

enum origin_kind {
    ORIGIN_FILE,
    ORIGIN_KERNEL,
    ORIGIN_GENERATED,
};

/* Where code came from, as the recording's mappings tell it apart. */
struct saved_origin {
    uint32_t kind; /* enum origin_kind */
    int32_t pid;   /* for generated code */
    uint32_t path, build_id;
    uint64_t inode, generation;
};

/* These are sorted by their first three members. */
struct saved_place {
    uint64_t origin;
    uint64_t offset;         /* see location_offset() */
    uint64_t time;           /* from which it holds, for generated code */
    uint64_t function_start; /* as `offset` counts; SAVED_UNKNOWN if that is not known */
    uint32_t dso, build_id;
    uint32_t first_frame, frame_count; /* the inlined calls, innermost first, then the function */
};

#define SAVED_UNKNOWN UINT64_MAX

struct saved_frame {
    uint32_t symbol, signature, file, line;
};

static inline enum origin_kind origin_kind_of(const struct location *location)
{
    return location->kernel                            ? ORIGIN_KERNEL
           : location->dso && location->dso->anonymous ? ORIGIN_GENERATED
                                                       : ORIGIN_FILE;
}

static inline int saved_place_compare(const struct saved_place *a, const struct saved_place *b)
{
    return COMPARE(a->origin, b->origin) ?: COMPARE(a->offset, b->offset) ?: COMPARE(a->time, b->time);
}
