/* Whether a stack reaches the function in which its thread began. */
#pragma once

#include "stream/chain.h"
#include "symbols/symbolizer.h"

/* kernel.perf_event_max_stack, unless it has been changed. */
#define KERNEL_WALK_LIMIT 127

/* Leaf first. */
typedef ARRAY(struct location) location_list;

enum stack_end {
    STACK_WHOLE = CHAIN_WHOLE,
    STACK_NEVER_CAME = CHAIN_NEVER_CAME,
    STACK_TOO_DEEP = CHAIN_TOO_DEEP,
    STACK_NO_CALLER = CHAIN_NO_CALLER,
    /* The kernel's walk by frame pointers met code without one, or its limit. */
    STACK_NO_FRAME_POINTER,
    STACK_AT_WALK_LIMIT,
};

/* For a stack that the kernel walked, for at most `limit` frames; zero is the default. */
enum stack_end roots_judge_walk(struct symbolizer *symbolizer, const location_list *stack,
                                unsigned limit);

/* Whether it is a caller in the C library, which has no name for the function that calls main. */
bool location_is_libc_caller(const struct location *location);
/* For one without an unwind rule: whether it is what a fiber's first function would return to. */
bool location_is_fiber_root(struct symbolizer *symbolizer, const struct location *location);
/* Whether a stack that ends there lacks nothing of interest. */
bool location_is_root(struct symbolizer *symbolizer, const struct location *location);
/* For one without an unwind rule: whether a frame pointer of zero marks it as the first frame. */
bool location_may_be_root(struct symbolizer *symbolizer, const struct location *location);
