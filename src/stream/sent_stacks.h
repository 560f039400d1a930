/* Puts together the stacks that the kernel sends in pieces, and keeps each until it is taken. */
#pragma once

#include "base/table.h"
#include "stream/hook_records.h"

struct sent_stack {
    struct hp_stack_record record; /* only its time is set until all pieces have come */
    struct buffer parts[HP_STACK_PARTS];
    uint64_t pieces;
};

/* A zeroed one is empty. */
struct sent_stacks {
    struct table under_way; /* by sender */
    struct table by_id;
    uint64_t swept_time;
};

/* Takes any record. Returns the stack if that has made one whole. */
const struct sent_stack *sent_stacks_add(struct sent_stacks *stacks, const struct record *record);
void sent_stacks_remove(struct sent_stacks *stacks, uint64_t id);
void sent_stacks_free(struct sent_stacks *stacks);

static inline const struct sent_stack *sent_stacks_find(const struct sent_stacks *stacks,
                                                        uint64_t id)
{
    return table_get(&stacks->by_id, id);
}
