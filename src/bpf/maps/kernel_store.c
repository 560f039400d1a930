#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "bpf/base/diagnose.h"
#include "bpf/maps/store.h"
#include "bpf/maps/unpreempted.h"

#define BATCH_BYTES (1U << 20)

_Static_assert((int)HP_MAP_CREATE == BPF_NOEXIST && (int)HP_MAP_REPLACE == BPF_EXIST,
               "flags go to the kernel as they are");

struct kernel_store {
    struct store store;
    const struct hp_map *map;
    int fd;
};

static struct kernel_store *self_of(struct store *store)
{
    return (struct kernel_store *)store;
}

static int kernel_get(struct store *store, const void *key, void *values)
{
    UNPREEMPTED;
    return bpf_map_lookup_elem(self_of(store)->fd, key, values);
}

static int kernel_set(struct store *store, const void *key, const void *values,
                      enum hp_map_flag flag)
{
    UNPREEMPTED;
    return bpf_map_update_elem(self_of(store)->fd, key, values, flag);
}

static int kernel_remove(struct store *store, const void *key)
{
    UNPREEMPTED;
    return bpf_map_delete_elem(self_of(store)->fd, key);
}

/* The kernel passes over the buckets once, so this ends whatever writers do. */
static int collect_in_batches(const struct kernel_store *self, struct entries *entries, bool remove)
{
    const size_t key_size = self->map->key_size, size = values_size(self->map);
    typeof(bpf_map_lookup_batch) *read_batch =
        remove ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch;
    AUTO_FREE void *position = xzalloc(MAX(key_size, sizeof(uint64_t)));
    void *from = NULL;
    uint32_t room = MIN(self->map->max_entries, BATCH_BYTES / (key_size + size) + 1);

    for (;;) {
        uint32_t count = room;
        void *keys = buffer_extend(&entries->keys, room * key_size);
        void *values = buffer_extend(&entries->values, room * size);
        int error = read_batch(self->fd, from, position, keys, values, &count, NULL);

        /* ENOENT marks the last batch, which may well hold entries. */
        if (!error || error == -ENOENT)
            entries->count += count;
        buffer_truncate(&entries->keys, entries->count * key_size);
        buffer_truncate(&entries->values, entries->count * size);
        if (error == -ENOSPC)
            room *= 2; /* a bucket comes whole or not at all */
        else if (error)
            return error == -ENOENT ? 0 : error;
        else
            from = position;
    }
}

/*
 * A walk starts over when the key it stands on is deleted. So it deletes nothing itself, skips
 * the keys it has met, and has a limit on its steps.
 */
static size_t list_keys(const struct kernel_store *self, struct buffer *keys)
{
    const size_t key_size = self->map->key_size;
    AUTO_FREE char *key = xzalloc(key_size);
    struct table numbers = {0}; /* from a key's hash to its number in the list, counted from 1 */
    size_t count = 0;

    for (uint64_t step = 0; step < 4ULL * self->map->max_entries; step++) {
        if (bpf_map_get_next_key(self->fd, step ? key : NULL, key))
            break;

        uint64_t hash = hash_bytes(0, key, key_size);
        size_t met = (size_t)table_get(&numbers, hash);
        if (!met || memcmp(buffer_text(keys) + (met - 1) * key_size, key, key_size) != 0) {
            buffer_append(keys, key, key_size);
            table_put(&numbers, hash, (void *)++count);
        }
    }
    table_free(&numbers);
    return count;
}

static int collect_by_key(const struct kernel_store *self, struct entries *entries, bool remove)
{
    AUTO_BUFFER struct buffer keys = {0};
    AUTO_FREE void *values = xzalloc(values_size(self->map));
    size_t count = list_keys(self, &keys);

    for (size_t i = 0; i < count; i++) {
        const char *key = keys.bytes + i * self->map->key_size;
        int error = bpf_map_lookup_elem(self->fd, key, values);

        if (!error && remove)
            error = bpf_map_delete_elem(self->fd, key);
        if (!error)
            entries_add(entries, self->map, key, values);
        else if (error != -ENOENT)
            return error;
    }
    return 0;
}

static int kernel_collect(struct store *store, struct entries *entries, bool remove)
{
    UNPREEMPTED;

    /* A trie's batches are a walk by key too, but one without a limit. */
    if (self_of(store)->map->kind == HP_MAP_TRIE)
        return collect_by_key(self_of(store), entries, remove);

    int error = collect_in_batches(self_of(store), entries, remove);
    bool unsupported = error == -KERNEL_ENOTSUPP || error == -EINVAL;

    return unsupported ? collect_by_key(self_of(store), entries, remove) : error;
}

static int kernel_push(struct store *store, const void *value)
{
    UNPREEMPTED;
    return bpf_map_update_elem(self_of(store)->fd, NULL, value, BPF_ANY);
}

static int kernel_pop(struct store *store, void *value)
{
    return bpf_map_lookup_and_delete_elem(self_of(store)->fd, NULL, value);
}

static void kernel_free(struct store *store)
{
    free(store);
}

struct store *kernel_store_new(const struct hp_map *map, int fd)
{
    struct kernel_store *self = xzalloc(sizeof(*self));

    *self = (struct kernel_store){
        .store = {kernel_get, kernel_set, kernel_remove, kernel_collect, kernel_push, kernel_pop,
                  kernel_free},
        .map = map,
        .fd = fd,
    };
    return &self->store;
}
