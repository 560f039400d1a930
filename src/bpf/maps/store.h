/* Where the entries of a map are kept: in the kernel, or in memory without one. */
#pragma once

#include "base/buffer.h"
#include "bpf/base/surface.h"

struct entries {
    struct buffer keys, values;
    size_t count;
};

/* The operations return zero or a negative errno, as the kernel does. */
struct store {
    int (*get)(struct store *store, const void *key, void *values);
    int (*set)(struct store *store, const void *key, const void *values, enum hp_map_flag flag);
    int (*remove)(struct store *store, const void *key);
    /* Appends every entry. An array is never asked to `remove` them. */
    int (*collect)(struct store *store, struct entries *entries, bool remove);
    /* A queue or a stack has these in place of the above. */
    int (*push)(struct store *store, const void *value);
    int (*pop)(struct store *store, void *value);
    void (*free)(struct store *store);
};

/* `map` outlives the store, and so does `fd`. */
struct store *kernel_store_new(const struct hp_map *map, int fd);
struct store *memory_store_new(const struct hp_map *map);
struct store *memory_queue_new(const struct hp_map *map);

static inline size_t values_size(const struct hp_map *map)
{
    return (size_t)map->slots * map->stride;
}

static inline void entries_add(struct entries *entries, const struct hp_map *map, const void *key,
                               const void *values)
{
    buffer_append(&entries->keys, key, map->key_size);
    buffer_append(&entries->values, values, values_size(map));
    entries->count++;
}
