#include "symbols/cache.h"

#include "base/memory.h"

#define MOST_DROPPED_KNOWN (CACHE_LIMIT / CACHE_LEAST_WEIGHT)

struct entry {
    void *value;
    uint64_t used_at;
};

void *cache_get(struct cache *cache, uint64_t key)
{
    struct entry *entry = table_get(&cache->entries, key);

    if (!entry)
        return NULL;
    entry->used_at = ++cache->clock;
    return entry->value;
}

static size_t weight_of(const struct cache *cache, const struct entry *entry)
{
    size_t weight = cache->weigh(entry->value);

    return MIN(MAX(weight, CACHE_LEAST_WEIGHT), CACHE_MOST_WEIGHT);
}

/*
 * The one that was used longest ago. At the limit it is any one: work that goes round more values
 * than fit would otherwise always lose the one that it needs next.
 */
static uint64_t choose_victim(const struct cache *cache)
{
    uint64_t victim = 0, lowest = UINT64_MAX;

    table_each (slot, &cache->entries) {
        const struct entry *entry = slot->value;
        uint64_t rank = cache->allowance < CACHE_LIMIT
                            ? entry->used_at
                            : hash_mix(hash_mix(0, cache->clock), slot->key);

        if (rank <= lowest) {
            lowest = rank;
            victim = slot->key;
        }
    }
    return victim;
}

/* Returns the weight that it had. */
static size_t drop(struct cache *cache, uint64_t key)
{
    struct entry *entry = table_get(&cache->entries, key);
    size_t *weight = xzalloc(sizeof(*weight));

    *weight = weight_of(cache, entry);
    if (cache->dropped.count == MOST_DROPPED_KNOWN)
        table_free_values(&cache->dropped);
    table_put(&cache->dropped, key, weight);
    table_remove(&cache->entries, key);
    cache->destroy(entry->value);
    free(entry);
    return *weight;
}

/* Values are read lazily and grow, so they are weighed anew each time. */
static void make_room(struct cache *cache)
{
    size_t total = 0;

    table_each (slot, &cache->entries)
        total += weight_of(cache, slot->value);
    while (total > cache->allowance)
        total -= drop(cache, choose_victim(cache));
}

void cache_add(struct cache *cache, uint64_t key, void *value)
{
    AUTO_FREE size_t *earlier_weight = table_get(&cache->dropped, key);
    struct entry *entry = xzalloc(sizeof(*entry));

    if (earlier_weight) {
        cache->allowance = MIN(cache->allowance + 2 * *earlier_weight, CACHE_LIMIT);
        table_remove(&cache->dropped, key);
    }
    make_room(cache);
    *entry = (struct entry){value, ++cache->clock};
    table_put(&cache->entries, key, entry);
}

void cache_free(struct cache *cache)
{
    table_each (slot, &cache->entries)
        cache->destroy(((struct entry *)slot->value)->value);
    table_free_values(&cache->entries);
    table_free_values(&cache->dropped);
}
