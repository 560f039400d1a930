/* The registers and the top of the stack that --call-graph dwarf and auto copy into each sample. */
#pragma once

#include "stream/chain.h"
#include "stream/events.h"
#include "stream/sample.h"

struct user_state {
    uint64_t time;              /* the sample's */
    uint64_t register_mask;     /* by perf's numbers */
    const loose_u64 *registers; /* one for each bit of the mask */
    bool is_32_bit;
    const char *stack; /* from the stack pointer up */
    size_t stack_size;
    bool is_full;            /* the stack may go on beyond the copy */
    const char *start, *end; /* of all this in the record */
};

/* False if the sample has none, as in a kernel thread, or is too short for it. */
bool user_state_decode(const struct event *event, const struct hp_sample *sample,
                       struct user_state *state);

/* One register, by perf's number, whether or not the stack was copied. False if it is absent. */
bool user_state_register(const struct event *event, const struct hp_sample *sample, unsigned number,
                         uint64_t *value);

/* For a sample of an event that is unwound on arrival. False if the sample is too short. */
bool user_state_decode_arrived(const struct event *event, const struct hp_sample *sample,
                               struct user_state *state);

/* Whichever of those fits a sample that has just arrived. False if it has no copy of the stack. */
bool user_state_decode_live(const struct event *event, const struct hp_sample *sample,
                            struct user_state *state);
/* Where the record has a register that it is known to have, by perf's number. */
loose_u64 *user_state_slot(const struct user_state *state, unsigned number);

/*
 * That sample's record without the state, and with another chain. It is rewritten in place if there
 * is room, and else the caller frees it. The sample has to be decoded again.
 */
struct record *user_state_replace(const struct hp_sample *sample, const struct user_state *state,
                                  struct buffer *chain);

/*
 * The kernel leaves room for the whole copy, however little stack there is. This copies a record of
 * such an event to `out` without the unused room, and returns its new size. `out` may be NULL.
 */
size_t user_state_trim(const struct event *event, const struct record *record, char *out);
