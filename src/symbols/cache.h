/* A table that forgets what is no longer asked for, so that passing processes do not add up. */
#pragma once

#include "base/table.h"

/* Start with `generation` and `destroy` set, and the rest zero. */
struct cache {
    size_t generation; /* a value that is not asked for during this many additions may go */
    void (*destroy)(void *value);
    struct table recent, older;
    size_t added;
};

void *cache_get(struct cache *cache, uint64_t key);
/* For a key that is absent. Other values may be destroyed. */
void cache_add(struct cache *cache, uint64_t key, void *value);
void cache_free(struct cache *cache);
