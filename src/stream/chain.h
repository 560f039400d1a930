/* A call chain: addresses and context markers, leaf first, as the kernel writes them. */
#pragma once

#include "base/buffer.h"
#include "stream/records.h"

struct chain {
    const loose_u64 *words; /* NULL when there is none */
    size_t length;
};

static inline struct chain chain_in(const struct buffer *buffer)
{
    return (struct chain){(const void *)buffer_text(buffer), buffer->size / sizeof(uint64_t)};
}

/*
 * A chain that stops short ends in this many PERF_CONTEXT_USER markers. They announce frames that
 * do not follow, so any perf reads the chain as if they were not there.
 */
enum chain_end {
    CHAIN_WHOLE,      /* or not known to be otherwise */
    CHAIN_NEVER_CAME, /* the deferred user frames */
    CHAIN_TOO_DEEP,   /* for the copy of the stack */
    CHAIN_NO_CALLER,  /* nothing tells how to find the caller of its last frame */
};

/*
 * No address of a program is as high as these. A position is a stack pointer, and stands in a chain
 * only until symbols/interleave.h has used it. For the others, see symbols/runtime_frames.h.
 */
#define FIRST_POSITION (0x7eULL << 56)
#define FIRST_RUNTIME_FRAME (0x7fULL << 56)

static inline uint64_t chain_position(uint64_t stack_pointer)
{
    return FIRST_POSITION | (stack_pointer << 8 >> 8);
}

static inline bool chain_is_position(uint64_t word)
{
    return word >> 56 == FIRST_POSITION >> 56;
}

static inline bool chain_is_runtime_frame(uint64_t word)
{
    return word >> 56 == FIRST_RUNTIME_FRAME >> 56;
}

static inline enum chain_end chain_end_of(struct chain chain)
{
    unsigned markers = 0;

    while (markers < chain.length && markers < CHAIN_NO_CALLER &&
           chain.words[chain.length - 1 - markers] == PERF_CONTEXT_USER)
        markers++;
    return markers;
}

static inline void chain_append_end(struct buffer *chain, enum chain_end end)
{
    for (unsigned markers = end; markers; markers--)
        buffer_append_u64(chain, PERF_CONTEXT_USER);
}

/* What follows the first PERF_CONTEXT_USER. Without one, there are no words. */
static inline struct chain chain_user_part(struct chain chain)
{
    for (size_t i = 0; i < chain.length; i++) {
        if (chain.words[i] == PERF_CONTEXT_USER)
            return (struct chain){chain.words + i + 1, chain.length - i - 1};
    }
    return (struct chain){0};
}
