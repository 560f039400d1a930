#include "symbols/stacks.h"

#include <string.h>

struct stack {
    location_list locations;
    uint32_t id;
    struct stack *same_hash;
};

struct stacks {
    const struct event_set *events;
    const struct tasks *tasks;
    struct symbolizer *symbolizer;
    location_list walked;
    ARRAY(struct stack *) by_id;
    struct table by_hash;
};

struct stacks *stacks_new(const struct event_set *events, const struct tasks *tasks,
                          struct symbolizer *symbolizer)
{
    struct stacks *stacks = xzalloc(sizeof(*stacks));

    stacks->events = events;
    stacks->tasks = tasks;
    stacks->symbolizer = symbolizer;
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    if (!stacks)
        return;
    array_each (stack, &stacks->by_id) {
        array_free(&(*stack)->locations);
        free(*stack);
    }
    array_free(&stacks->by_id);
    array_free(&stacks->walked);
    table_free(&stacks->by_hash);
    free(stacks);
}

const location_list *stacks_walk(struct stacks *stacks, const struct hp_sample *sample)
{
    const loose_u64 *chain = sample->chain;
    const struct space *user = tasks_space(stacks->tasks, sample->pid);
    bool kernel = sample->kernel;
    bool first_in_context = true;

    if (!chain)
        return NULL;
    stacks->walked.count = 0;
    for (int i = 0; i < sample->chain_length; i++) {
        if (chain[i] >= PERF_CONTEXT_MAX) {
            kernel = chain[i] == PERF_CONTEXT_KERNEL;
            first_in_context = true;
            continue;
        }

        struct location location =
            location_in(kernel ? stacks->tasks->kernel : user, chain[i], kernel);
        location.is_return_address = !first_in_context;
        first_in_context = false;
        array_push(&stacks->walked, location);
    }
    return &stacks->walked;
}

static bool same_locations(const location_list *a, const location_list *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct location *left = &a->items[i];
        const struct location *right = &b->items[i];

        if (left->address != right->address || left->dso != right->dso ||
            left->file_offset != right->file_offset)
            return false;
    }
    return true;
}

uint32_t stacks_intern(struct stacks *stacks, const struct hp_sample *sample)
{
    const location_list *walked = stacks_walk(stacks, sample);
    uint64_t hash = 0;

    if (!walked)
        return 0;
    array_each (location, walked)
        hash = hash_mix(hash, location->address);

    struct stack *first = table_get(&stacks->by_hash, hash);
    for (const struct stack *known = first; known; known = known->same_hash) {
        if (same_locations(&known->locations, walked))
            return known->id;
    }

    struct stack *stack = xzalloc(sizeof(*stack));
    array_reserve(&stack->locations, walked->count);
    array_each (location, walked)
        array_push(&stack->locations, *location);
    array_push(&stacks->by_id, stack);
    stack->id = stacks->by_id.count;
    stack->same_hash = first;
    table_put(&stacks->by_hash, hash, stack);
    return stack->id;
}

const location_list *stacks_get(const struct stacks *stacks, uint32_t id)
{
    return id >= 1 && id <= stacks->by_id.count ? &stacks->by_id.items[id - 1]->locations : NULL;
}
