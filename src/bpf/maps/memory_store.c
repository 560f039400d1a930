#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "bpf/maps/store.h"

struct entry {
    struct entry *next; /* with the same hash */
    char bytes[];       /* the key, then the values */
};

/* An array is kept as a hash too, in which an index that was never set reads as zeros. */
struct memory_store {
    struct store store;
    const struct hp_map *map;
    struct table chains;
    size_t count;
};

static struct memory_store *self_of(struct store *store)
{
    return (struct memory_store *)store;
}

static uint64_t hash_of(const struct memory_store *self, const void *key)
{
    return hash_bytes(0, key, self->map->key_size);
}

/* The link that leads to the key's entry, or the NULL that ends the chain. */
static struct entry **link_to(const struct memory_store *self, struct entry **link, const void *key)
{
    while (*link && memcmp((*link)->bytes, key, self->map->key_size) != 0)
        link = &(*link)->next;
    return link;
}

static struct entry *find(const struct memory_store *self, const void *key)
{
    struct entry *chain = table_get(&self->chains, hash_of(self, key));

    return *link_to(self, &chain, key);
}

static struct entry *add(struct memory_store *self, const void *key)
{
    struct entry *entry = xzalloc(sizeof(*entry) + self->map->key_size + values_size(self->map));
    uint64_t hash = hash_of(self, key);

    memcpy(entry->bytes, key, self->map->key_size);
    entry->next = table_get(&self->chains, hash);
    table_put(&self->chains, hash, entry);
    self->count++;
    return entry;
}

static void remove_all(struct memory_store *self)
{
    table_each (slot, &self->chains) {
        for (struct entry *entry = slot->value, *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
    }
    table_free(&self->chains);
    self->count = 0;
}

static bool is_array_index(const struct hp_map *map, const void *key)
{
    uint32_t index;

    if (map->kind != HP_MAP_ARRAY)
        return false;
    memcpy(&index, key, sizeof(index));
    return index < map->max_entries;
}

/* A trie's key is a length in bits, and then the data. */
static bool is_overlong_prefix(const struct hp_map *map, const void *key)
{
    uint32_t bits;

    if (map->kind != HP_MAP_TRIE)
        return false;
    memcpy(&bits, key, sizeof(bits));
    return bits > 8 * (map->key_size - sizeof(bits));
}

static int memory_get(struct store *store, const void *key, void *values)
{
    const struct hp_map *map = self_of(store)->map;
    const struct entry *entry = find(self_of(store), key);

    if (entry)
        memcpy(values, entry->bytes + map->key_size, values_size(map));
    else if (is_array_index(map, key))
        memset(values, 0, values_size(map));
    else
        return -ENOENT;
    return 0;
}

static int memory_set(struct store *store, const void *key, const void *values,
                      enum hp_map_flag flag)
{
    struct memory_store *self = self_of(store);
    const struct hp_map *map = self->map;
    struct entry *entry = find(self, key);
    bool exists = entry || is_array_index(map, key);

    if (map->kind == HP_MAP_TRACES || is_overlong_prefix(map, key))
        return -EINVAL;
    if (exists && flag == HP_MAP_CREATE)
        return -EEXIST;
    if (!exists && map->kind != HP_MAP_ARRAY && flag == HP_MAP_REPLACE)
        return -ENOENT;
    if (!exists && (map->kind == HP_MAP_ARRAY || self->count == map->max_entries))
        return map->kind == HP_MAP_TRIE ? -ENOSPC : -E2BIG;
    entry = entry ?: add(self, key);
    memcpy(entry->bytes + map->key_size, values, values_size(map));
    return 0;
}

static int memory_remove(struct store *store, const void *key)
{
    struct memory_store *self = self_of(store);
    uint64_t hash = hash_of(self, key);
    struct entry *chain = table_get(&self->chains, hash);
    struct entry **link = link_to(self, &chain, key);
    struct entry *entry = *link;

    if (self->map->kind == HP_MAP_ARRAY || is_overlong_prefix(self->map, key))
        return -EINVAL;
    if (!entry)
        return -ENOENT;
    *link = entry->next;
    free(entry);
    self->count--;
    if (chain)
        table_put(&self->chains, hash, chain);
    else
        table_remove(&self->chains, hash);
    return 0;
}

static int memory_collect(struct store *store, struct entries *entries, bool remove)
{
    struct memory_store *self = self_of(store);
    const struct hp_map *map = self->map;

    if (map->kind == HP_MAP_ARRAY) {
        AUTO_FREE void *values = xzalloc(values_size(map));

        for (uint32_t index = 0; index < map->max_entries; index++) {
            memory_get(store, &index, values);
            entries_add(entries, map, &index, values);
        }
        return 0;
    }
    table_each (slot, &self->chains) {
        for (const struct entry *entry = slot->value; entry; entry = entry->next)
            entries_add(entries, map, entry->bytes, entry->bytes + map->key_size);
    }
    if (remove)
        remove_all(self);
    return 0;
}

static void memory_free(struct store *store)
{
    remove_all(self_of(store));
    free(store);
}

struct store *memory_store_new(const struct hp_map *map)
{
    struct memory_store *self = xzalloc(sizeof(*self));

    *self = (struct memory_store){
        .store = {memory_get, memory_set, memory_remove, memory_collect, .free = memory_free},
        .map = map,
    };
    return &self->store;
}
