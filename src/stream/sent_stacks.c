#include "stream/sent_stacks.h"

#include "base/clock.h"
#include "base/memory.h"

/* A sender that has found the ring full gives up, and leaves its first pieces behind. */
#define LONGEST_SENDING (10 * SECOND)
/* What could not be read must not pass for a return address, or for the zero that ends a stack. */
#define UNREAD 0xff

static void free_stack(struct sent_stack *stack)
{
    for (int i = 0; stack && i < HP_STACK_PARTS; i++)
        buffer_free(&stack->parts[i]);
    free(stack);
}

static void sweep(struct sent_stacks *stacks, uint64_t now)
{
    struct table under_way = stacks->under_way;

    stacks->under_way = (struct table){0};
    stacks->swept_time = now;
    table_each (slot, &under_way) {
        struct sent_stack *stack = slot->value;

        if (stack->record.time + LONGEST_SENDING > now)
            table_put(&stacks->under_way, slot->key, stack);
        else
            free_stack(stack);
    }
    table_free(&under_way);
}

static struct sent_stack *under_way(struct sent_stacks *stacks, uint64_t sender, uint64_t time)
{
    if (time > stacks->swept_time + LONGEST_SENDING)
        sweep(stacks, time);

    struct sent_stack *stack = table_get(&stacks->under_way, sender);
    if (!stack) {
        stack = xzalloc(sizeof(*stack));
        stack->record.time = time;
        table_put(&stacks->under_way, sender, stack);
    }
    return stack;
}

static void add_piece(struct sent_stacks *stacks, const struct record *record)
{
    const struct hp_stack_piece *piece = (const void *)record;
    struct sent_stack *stack = under_way(stacks, piece->sender, piece->time);
    struct buffer *part = &stack->parts[piece->part];

    if (piece->offset > part->size) {
        size_t gap = piece->offset - part->size;

        memset(buffer_extend(part, gap), UNREAD, gap);
    }
    buffer_append(part, piece->words, record->size - sizeof(*piece));
    stack->pieces++;
}

const struct sent_stack *sent_stacks_add(struct sent_stacks *stacks, const struct record *record)
{
    const struct hp_stack_record *last = (const void *)record;

    if (record->type == HP_RECORD_STACK_PIECE)
        add_piece(stacks, record);
    if (record->type != HP_RECORD_STACK)
        return NULL;

    struct sent_stack *stack = under_way(stacks, last->sender, last->time);
    table_remove(&stacks->under_way, last->sender);
    /* Two CPUs may send the same new stack at once. */
    if (stack->pieces != last->pieces || sent_stacks_find(stacks, last->id)) {
        free_stack(stack);
        return NULL;
    }
    stack->record = *last;
    table_put(&stacks->by_id, last->id, stack);
    return stack;
}

void sent_stacks_remove(struct sent_stacks *stacks, uint64_t id)
{
    free_stack(table_get(&stacks->by_id, id));
    table_remove(&stacks->by_id, id);
}

void sent_stacks_free(struct sent_stacks *stacks)
{
    table_each (slot, &stacks->under_way)
        free_stack(slot->value);
    table_each (slot, &stacks->by_id)
        free_stack(slot->value);
    table_free(&stacks->under_way);
    table_free(&stacks->by_id);
}
