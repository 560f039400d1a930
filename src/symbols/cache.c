#include "symbols/cache.h"

void *cache_get(struct cache *cache, uint64_t key)
{
    void *value = table_get(&cache->recent, key);

    if (!value && (value = table_get(&cache->older, key))) {
        table_remove(&cache->older, key);
        table_put(&cache->recent, key, value);
    }
    return value;
}

static void age(struct cache *cache)
{
    table_each (slot, &cache->older)
        cache->destroy(slot->value);
    table_free(&cache->older);
    cache->older = cache->recent;
    cache->recent = (struct table){0};
}

void cache_add(struct cache *cache, uint64_t key, void *value)
{
    if (++cache->added % cache->generation == 0)
        age(cache);
    table_put(&cache->recent, key, value);
}

void cache_free(struct cache *cache)
{
    age(cache);
    age(cache);
}
