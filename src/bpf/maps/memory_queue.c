/* A queue or a stack without a kernel. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "bpf/maps/store.h"

struct memory_queue {
    struct store store;
    const struct hp_map *map;
    struct buffer values;
    size_t popped; /* bytes at the front */
};

static int queue_push(struct store *store, const void *value)
{
    struct memory_queue *self = (struct memory_queue *)store;

    if ((self->values.size - self->popped) / self->map->value_size == self->map->max_entries)
        return -E2BIG;
    buffer_append(&self->values, value, self->map->value_size);
    return 0;
}

static int queue_pop(struct store *store, void *value)
{
    struct memory_queue *self = (struct memory_queue *)store;
    struct buffer *values = &self->values;
    size_t size = self->map->value_size;

    if (values->size == self->popped)
        return -ENOENT;
    if (self->map->kind == HP_MAP_STACK) {
        memcpy(value, values->bytes + values->size - size, size);
        buffer_truncate(values, values->size - size);
        return 0;
    }
    memcpy(value, values->bytes + self->popped, size);
    self->popped += size;
    if (self->popped > values->size / 2) {
        buffer_consume(values, self->popped);
        self->popped = 0;
    }
    return 0;
}

static void queue_free(struct store *store)
{
    buffer_free(&((struct memory_queue *)store)->values);
    free(store);
}

struct store *memory_queue_new(const struct hp_map *map)
{
    struct memory_queue *self = xzalloc(sizeof(*self));

    *self = (struct memory_queue){
        .store = {.push = queue_push, .pop = queue_pop, .free = queue_free},
        .map = map,
    };
    return &self->store;
}
