/* The registers and the top of the stack that --call-graph dwarf copies into each sample. */
#pragma once

#include "stream/events.h"
#include "stream/sample.h"

struct user_state {
    uint64_t register_mask;     /* by perf's numbers */
    const loose_u64 *registers; /* one for each bit of the mask */
    bool is_32_bit;
    const char *stack; /* from the stack pointer up */
    size_t stack_size;
};

/* False if the sample has none, as in a kernel thread, or is too short for it. */
bool user_state_decode(const struct event *event, const struct hp_sample *sample,
                       struct user_state *state);
