/*
 * The kernel announces a stack once, but its id may be used by any process, in any later file of a
 * series and in any snapshot. So a saved stack has its own mappings, and each file gets those that
 * its events use.
 */
#pragma once

#include "stream/encode.h"
#include "stream/hook_stacks.h"
#include "stream/saved.h"

/* A stack that a kernel hook has sent. */
struct hook_stack {
    uint64_t id, final_id; /* they differ if the id is provisional */
    int pid;
    uint64_t time;
    struct chain chain;
};

static inline bool may_be_stack_id(uint64_t word)
{
    return word >> HP_ID_BIT == 1;
}

/* A zeroed one is empty. */
struct saved_stacks {
    struct table by_id; /* of their records */
};

void saved_stacks_free(struct saved_stacks *stacks);
/* `space` has the stack's mappings, and `event` the layout for their records. */
void saved_stacks_add(struct saved_stacks *stacks, const struct hook_stack *stack,
                      const struct space *space, const struct event *event);

/*
 * Appends the stacks that have to come before a record of a file. `in_file` has the ids of those
 * that the file holds so far, and is kept up to date.
 */
void saved_stacks_supply(const struct saved_stacks *stacks, const struct record *record,
                         struct table *in_file, struct buffer *out);

struct hook_stack saved_stack_decode(const struct record *record);
/* Its mappings. The caller releases the result. */
struct space *saved_stack_space(const struct record *record, const struct tasks *tasks);
