/* Reading bytes that cannot be trusted. */
#pragma once

#include "stream/records.h"

/* Reading past the end yields zeros and sets `overrun`, so one test at the end is enough. */
struct cursor {
    const char *at;
    const char *end;
    bool overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    const char *start = bytes ?: "";

    return (struct cursor){start, start + size, false};
}

/* NULL if there are fewer items. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t count, size_t item_size)
{
    const char *start = cursor->at;
    size_t size;

    if (__builtin_mul_overflow(count, item_size, &size) || size > (size_t)(cursor->end - start)) {
        cursor->overrun = true;
        return NULL;
    }
    cursor->at += size;
    return start;
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    const loose_u64 *word = cursor_take(cursor, 1, sizeof(*word));

    return word ? *word : 0;
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    const loose_u32 *word = cursor_take(cursor, 1, sizeof(*word));

    return word ? *word : 0;
}
