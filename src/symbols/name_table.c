#include "symbols/name_table.h"

#include "base/memory.h"

#define ANY_PROCESS (-2)

static uint64_t key_of(int pid, uint64_t address)
{
    return hash_mix(hash_mix(0, pid), address);
}

static struct hp_frame put(struct name_table *names, int pid, struct hp_frame frame)
{
    uint64_t key = key_of(pid, frame.addr);
    struct hp_frame *kept = table_get(&names->frames, key) ?: xzalloc(sizeof(*kept));

    frame.symbol = string_pool_intern(&names->strings, frame.symbol);
    frame.dso = string_pool_intern(&names->strings, frame.dso);
    table_put(&names->frames, key, kept);
    return *kept = frame;
}

void name_table_add_frames(struct name_table *names, const struct hp_frames *frames, uint32_t id)
{
    struct hp_frames *stack = xzalloc(sizeof(*stack) + frames->count * sizeof(*frames->items));
    struct hp_frame *items = (void *)(stack + 1);

    *stack = (struct hp_frames){items, frames->count};
    for (int i = 0; i < frames->count; i++)
        items[i] = put(names, ANY_PROCESS, frames->items[i]);
    if (id && !table_get(&names->stacks, id))
        table_put(&names->stacks, id, stack);
    else
        free(stack);
}

void name_table_add_leaf(struct name_table *names, int pid, struct hp_frame leaf)
{
    const struct hp_frame *known = name_table_find(names, ANY_PROCESS, leaf.addr);

    if (known)
        leaf.offset = leaf.offset ?: known->offset;
    else if (leaf.addr)
        put(names, ANY_PROCESS, leaf);
    put(names, pid, leaf);
}

const struct hp_frame *name_table_find(const struct name_table *names, int pid, uint64_t address)
{
    return table_get(&names->frames, key_of(pid, address))
               ?: table_get(&names->frames, key_of(ANY_PROCESS, address));
}

void name_table_free(struct name_table *names)
{
    table_free_values(&names->frames);
    table_free_values(&names->stacks);
    string_pool_free(&names->strings);
}
