/* A sample's stack as locations, and small numbers for stacks that are equal. */
#pragma once

#include "stream/chain.h"
#include "stream/events.h"
#include "stream/sample.h"
#include "stream/tasks.h"
#include "symbols/roots.h"

#define STACKS_PREFETCHED 16

struct stacks;

struct stacks *stacks_new(const struct event_set *events, const struct tasks *tasks,
                          struct symbolizer *symbolizer);
void stacks_free(struct stacks *stacks);

/*
 * For an event that is unwound on arrival: rewrites the sample and its record with a chain. A
 * record that has no room for that moves, and lasts until stacks_release().
 */
int stacks_unwind_in_place(struct stacks *stacks, struct hp_sample *sample);
void stacks_release(struct stacks *stacks);

/* It may change such a chain, of an event that has a rider. */
typedef void stack_amender(void *context, const struct event *event, const struct hp_sample *sample,
                           struct buffer *chain);
void stacks_set_amender(struct stacks *stacks, stack_amender *amend, void *context);

/* Where the sample was taken, whether or not it has a stack. */
struct location stacks_leaf(struct stacks *stacks, const struct hp_sample *sample);

/* The result is valid until the next call. NULL if the sample has no stack. */
const location_list *stacks_walk(struct stacks *stacks, const struct hp_sample *sample);
/* The same, but never NULL, and it tells whether the user stack reaches its root. */
const location_list *stacks_examine(struct stacks *stacks, const struct hp_sample *sample,
                                    enum stack_end *end);

/*
 * A number from 1, or 0 if the sample has no stack. Each new stack is kept until the end. With
 * `by_path`, one that passes through the same offsets of the same files as an earlier one is not
 * new.
 */
uint32_t stacks_intern(struct stacks *stacks, const struct hp_sample *sample, bool by_path);
/* The same, by its path, for a chain that belongs to no sample. */
uint32_t stacks_intern_chain(struct stacks *stacks, struct chain chain, const struct space *space,
                             uint64_t time);
/* The same for a stack of only the sample's own address. */
uint32_t stacks_intern_leaf(struct stacks *stacks, const struct hp_sample *sample);
/* Has the processor fetch what interning will need for up to STACKS_PREFETCHED samples. */
void stacks_prefetch(struct stacks *stacks, const struct hp_sample *samples, int count);
/* Appends those of a stack. False for a number that has not been given out. */
bool stacks_add_frames(struct stacks *stacks, uint32_t id, enum hp_detail detail,
                       frame_list *frames);
