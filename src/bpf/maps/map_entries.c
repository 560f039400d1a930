/* Reading and writing the entries of a map, whichever store has them. */
#include <errno.h>
#include <string.h>

#include "base/own_code.h"
#include "bpf/maps/map_state.h"

static int outcome(int error)
{
    return error ? fail("%s", strerror(-error)) : 0;
}

int hp_map_get(struct hp_map *map, const void *key, void *values)
{
    OWN_CODE;
    struct store *store = self_of(map)->store;
    int error = store->get(store, key, values);

    return error && error != -ENOENT ? outcome(error) : !error;
}

int hp_map_set(struct hp_map *map, const void *key, const void *values, int flag)
{
    OWN_CODE;
    struct store *store = self_of(map)->store;

    return outcome(store->set(store, key, values, flag));
}

int hp_map_delete(struct hp_map *map, const void *key)
{
    OWN_CODE;
    struct store *store = self_of(map)->store;

    return outcome(store->remove(store, key));
}

/* An array's entries cannot go away, so removing one means making it zero. */
static int zero_collected(const struct map *self)
{
    const struct entries *entries = &self->collected;
    size_t size = values_size(&self->shape);
    AUTO_FREE void *zeros = xzalloc(size);
    int error = 0;

    for (size_t i = 0; i < entries->count && !error; i++) {
        const char *key = entries->keys.bytes + i * self->shape.key_size;

        if (memcmp(entries->values.bytes + i * size, zeros, size) != 0)
            error = self->store->set(self->store, key, zeros, HP_MAP_ANY);
    }
    return error;
}

int64_t hp_map_collect(struct hp_map *map, bool remove)
{
    OWN_CODE;
    struct map *self = self_of(map);
    bool is_array = map->kind == HP_MAP_ARRAY;

    discard_collected(self);

    int error = self->store->collect(self->store, &self->collected, remove && !is_array);
    if (!error && remove && is_array)
        error = zero_collected(self);
    return error ? outcome(error) : (int64_t)self->collected.count;
}

void hp_map_take(struct hp_map *map, void *keys, void *values)
{
    OWN_CODE;
    const struct entries *entries = &self_of(map)->collected;

    memcpy(keys, buffer_text(&entries->keys), entries->keys.size);
    memcpy(values, buffer_text(&entries->values), entries->values.size);
    discard_collected(self_of(map));
}

int hp_map_clear(struct hp_map *map)
{
    OWN_CODE;
    int64_t count = hp_map_collect(map, true);

    discard_collected(self_of(map));
    return count < 0 ? -1 : 0;
}

int hp_map_push(struct hp_map *map, const void *value)
{
    OWN_CODE;
    struct store *store = self_of(map)->store;

    return outcome(store->push(store, value));
}

int hp_map_pop(struct hp_map *map, void *value)
{
    OWN_CODE;
    struct store *store = self_of(map)->store;
    int error = store->pop(store, value);

    return error && error != -ENOENT ? outcome(error) : !error;
}
