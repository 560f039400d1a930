/*
 * A table that forgets what is no longer asked for, so that passing processes do not add up.
 *
 * It starts with a small allowance of bytes. Being given again what it has dropped shows that the
 * work needs more, so the allowance then grows, up to a limit.
 */
#pragma once

#include <sys/queue.h>

#include "base/table.h"

#define CACHE_LIMIT (1 << 30)
/* Even a small value counts as this much, which bounds their number too. */
#define CACHE_LEAST_WEIGHT (128 << 10)
/* Even a huge one counts as no more, or it would push out all the others, and then go itself. */
#define CACHE_MOST_WEIGHT (32 << 20)

/* Start with the first three members set, and the rest zero. */
struct cache {
    size_t allowance;
    void (*destroy)(void *value);
    size_t (*weigh)(const void *value); /* its bytes at present */
    struct table entries;
    struct table dropped;                       /* the weights that the latest keys to go had */
    TAILQ_HEAD(cache_list, cache_entry) by_use; /* the latest first */
    size_t weight;
    uint64_t dice;
};

void *cache_get(struct cache *cache, uint64_t key);
/* For a key that is absent. Other values may be destroyed. */
void cache_add(struct cache *cache, uint64_t key, void *value);
void cache_free(struct cache *cache);
