#include "symbols/name_table.h"

#include "base/memory.h"

#define ANY_PROCESS (-2)

static uint64_t key_of(int pid, uint64_t address)
{
    return hash_mix(hash_mix(0, pid), address);
}

static struct hp_frame with_own_strings(struct name_table *names, struct hp_frame frame)
{
    const char **strings[] = {&frame.symbol,    &frame.dso,      &frame.file,
                              &frame.signature, &frame.build_id, &frame.runtime};

    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = string_pool_intern(&names->strings, *strings[i]);
    return frame;
}

static void put(struct name_table *names, int pid, struct hp_frame frame)
{
    uint64_t key = key_of(pid, frame.addr);
    struct hp_frame *kept = table_get(&names->frames, key) ?: xzalloc(sizeof(*kept));

    *kept = with_own_strings(names, frame);
    table_put(&names->frames, key, kept);
}

static struct hp_frames *copy_frames(struct name_table *names, const struct hp_frame *frames,
                                     int count)
{
    struct hp_frames *copy = xzalloc(sizeof(*copy) + count * sizeof(*frames));
    struct hp_frame *items = (void *)(copy + 1);

    *copy = (struct hp_frames){items, count};
    for (int i = 0; i < count; i++)
        items[i] = with_own_strings(names, frames[i]);
    return copy;
}

void name_table_add_frames(struct name_table *names, const struct hp_frames *frames, uint32_t id)
{
    for (int i = 0, innermost = 0; i < frames->count; i++) {
        const struct hp_frame *frame = &frames->items[i];

        if (frame->inlined && frame->kind != HP_FRAME_RUNTIME)
            continue;
        put(names, ANY_PROCESS, *frame);
        free(table_get(&names->sources, frame->addr));
        table_put(&names->sources, frame->addr,
                  copy_frames(names, frames->items + innermost, i + 1 - innermost));
        innermost = i + 1;
    }
    if (id && !table_get(&names->stacks, id))
        table_put(&names->stacks, id, copy_frames(names, frames->items, frames->count));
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
    table_free_values(&names->sources);
    string_pool_free(&names->strings);
}
