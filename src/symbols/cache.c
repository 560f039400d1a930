#include "symbols/cache.h"

#include "base/memory.h"

#define MOST_DROPPED_KNOWN (CACHE_LIMIT / CACHE_LEAST_WEIGHT)

struct cache_entry {
    TAILQ_ENTRY(cache_entry) order;
    uint64_t key;
    void *value;
    size_t weight; /* as it was last weighed */
    bool was_used; /* since then */
};

static void put_first(struct cache *cache, struct cache_entry *entry)
{
    TAILQ_INSERT_HEAD(&cache->by_use, entry, order);
    entry->was_used = true;
}

void *cache_get(struct cache *cache, uint64_t key)
{
    struct cache_entry *entry = table_get(&cache->entries, key);

    if (!entry)
        return NULL;
    TAILQ_REMOVE(&cache->by_use, entry, order);
    put_first(cache, entry);
    return entry->value;
}

/*
 * The one that was used longest ago. At the limit it is any one: work that goes round more values
 * than fit would otherwise always lose the one that it needs next.
 */
static struct cache_entry *choose_victim(struct cache *cache)
{
    const struct table *entries = &cache->entries;

    if (cache->allowance < CACHE_LIMIT)
        return TAILQ_LAST(&cache->by_use, cache_list);
    cache->dice = hash_mix(cache->dice, 1);
    return (table_scan(entries, cache->dice % entries->capacity) ?: table_scan(entries, 0))->value;
}

static void drop(struct cache *cache, struct cache_entry *entry)
{
    size_t *weight = xzalloc(sizeof(*weight));

    *weight = entry->weight;
    cache->weight -= entry->weight;
    if (cache->dropped.count == MOST_DROPPED_KNOWN)
        table_free_values(&cache->dropped);
    table_put(&cache->dropped, entry->key, weight);
    table_remove(&cache->entries, entry->key);
    TAILQ_REMOVE(&cache->by_use, entry, order);
    cache->destroy(entry->value);
    free(entry);
}

/* Values are read lazily and grow, so those that have been used are weighed anew. */
static void make_room(struct cache *cache)
{
    for (struct cache_entry *entry = TAILQ_FIRST(&cache->by_use); entry && entry->was_used;
         entry = TAILQ_NEXT(entry, order)) {
        size_t weight = cache->weigh(entry->value);

        cache->weight -= entry->weight;
        entry->weight = MIN(MAX(weight, CACHE_LEAST_WEIGHT), CACHE_MOST_WEIGHT);
        cache->weight += entry->weight;
        entry->was_used = false;
    }
    while (cache->weight > cache->allowance)
        drop(cache, choose_victim(cache));
}

void cache_add(struct cache *cache, uint64_t key, void *value)
{
    AUTO_FREE size_t *earlier_weight = table_get(&cache->dropped, key);
    struct cache_entry *entry = xzalloc(sizeof(*entry));

    if (earlier_weight) {
        cache->allowance = MIN(cache->allowance + 2 * *earlier_weight, CACHE_LIMIT);
        table_remove(&cache->dropped, key);
    }
    make_room(cache);
    if (TAILQ_EMPTY(&cache->by_use))
        TAILQ_INIT(&cache->by_use);
    *entry = (struct cache_entry){.key = key, .value = value};
    put_first(cache, entry);
    table_put(&cache->entries, key, entry);
}

void cache_free(struct cache *cache)
{
    table_each (slot, &cache->entries)
        cache->destroy(((struct cache_entry *)slot->value)->value);
    table_free_values(&cache->entries);
    table_free_values(&cache->dropped);
}
