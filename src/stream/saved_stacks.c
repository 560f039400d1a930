#include "stream/saved_stacks.h"

void saved_stacks_free(struct saved_stacks *stacks)
{
    table_free_values(&stacks->by_id);
}

static void append_mappings(const struct encoder *encoder, const struct hook_stack *stack,
                            const struct space *space)
{
    struct chain user = chain_user_part(stack->chain);
    struct table is_appended = {0};

    for (size_t i = 0; i < user.length; i++) {
        const struct mapping *mapping = space_find(space, user.words[i]);
        size_t size = encoder->out->size;

        if (!mapping || table_get(&is_appended, mapping->start))
            continue;
        table_put(&is_appended, mapping->start, &is_appended);
        encode_mapping(encoder, stack->pid, mapping);
        if (encoder->out->size > LARGEST_SAVED_RECORD)
            buffer_truncate(encoder->out, size);
    }
    table_free(&is_appended);
}

static void add_under(struct saved_stacks *stacks, uint64_t id, const struct hook_stack *stack,
                      const struct space *space, const struct event *event)
{
    const size_t room = (LARGEST_SAVED_RECORD - sizeof(struct saved_stack)) / sizeof(uint64_t);
    struct buffer record = {0};
    struct saved_stack head = {
        .header = {HP_RECORD_SAVED, HP_SAVED_STACK, 0},
        .id = id,
        .final_id = stack->final_id,
        .pid = (uint32_t)stack->pid,
        .taken_time = stack->time,
        .length = MIN(stack->chain.length, room),
    };

    if (table_get(&stacks->by_id, id))
        return;
    buffer_append(&record, &head, sizeof(head));
    buffer_append(&record, stack->chain.words, head.length * sizeof(uint64_t));
    append_mappings(&(struct encoder){&record, event, {0}}, stack, space);
    ((struct record *)record.bytes)->size = record.size;
    table_put(&stacks->by_id, id, xrealloc(record.bytes, record.size));
}

void saved_stacks_add(struct saved_stacks *stacks, const struct hook_stack *stack,
                      const struct space *space, const struct event *event)
{
    add_under(stacks, stack->id, stack, space, event);
    /* From now on the kernel may give that id without announcing it. */
    add_under(stacks, stack->final_id, stack, space, event);
}

void saved_stacks_supply(const struct saved_stacks *stacks, const struct record *record,
                         struct table *in_file, struct buffer *out)
{
    if (!record_is_saved_as(record, HP_SAVED_EVENT) || !stacks->by_id.count)
        return;

    struct chain words = saved_event_words(record);
    for (size_t i = 0; i < words.length; i++) {
        uint64_t id = words.words[i];
        const struct record *kept =
            may_be_stack_id(id) && !table_get(in_file, id) ? table_get(&stacks->by_id, id) : NULL;

        if (kept) {
            struct saved_stack *copy = memcpy(buffer_extend(out, kept->size), kept, kept->size);

            copy->time = ((const struct hp_saved_event *)record)->time;
            table_put(in_file, id, in_file);
        }
    }
}

struct hook_stack saved_stack_decode(const struct record *record)
{
    const struct saved_stack *stack = (const void *)record;

    return (struct hook_stack){.id = stack->id,
                               .final_id = stack->final_id,
                               .pid = (int)stack->pid,
                               .time = stack->taken_time,
                               .chain = {(const loose_u64 *)(stack + 1), stack->length}};
}

struct space *saved_stack_space(const struct record *record, const struct tasks *tasks)
{
    const struct saved_stack *stack = (const void *)record;
    const struct space *known = tasks_space(tasks, (int)stack->pid);
    struct space *space = space_new(NULL);
    size_t at = sizeof(*stack) + stack->length * sizeof(uint64_t);
    const struct record *inner;
    struct mapping mapping;

    /* Generated code is named through its process. */
    space->process.pid = (int)stack->pid;
    if (known)
        space->process = known->process;
    while ((inner = record_within((const char *)record, at, record->size)) &&
           inner->type == PERF_RECORD_MMAP2 && tasks_mapping(tasks, inner, &mapping)) {
        space_map(space, mapping);
        at += inner->size;
    }
    return space;
}
