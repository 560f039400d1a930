/* A hash table from 64-bit keys to non-NULL pointers. A zeroed table is empty. */
#pragma once

#include "base/ctypes.h"

struct table_slot {
    uint64_t key;
    void *value;
};

struct table {
    struct table_slot *slots;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

/* It sees only `hash ^ word`, so a pair of plain numbers is hash_mix(hash_mix(0, a), b). */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 32);
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* Where the search for `key` begins. The table must have slots. */
static inline struct table_slot *table_home(const struct table *table, uint64_t key)
{
    return &table->slots[hash_mix(0, key) & (table->capacity - 1)];
}

/* The slot that holds `key`, or the free one where it belongs. The table must have slots. */
static inline struct table_slot *table_probe(const struct table *table, uint64_t key)
{
    size_t mask = table->capacity - 1;
    size_t at = table_home(table, key) - table->slots;

    while (table->slots[at].value && table->slots[at].key != key)
        at = (at + 1) & mask;
    return &table->slots[at];
}

static inline void *table_get(const struct table *table, uint64_t key)
{
    return table->slots ? table_probe(table, key)->value : NULL;
}

void table_put(struct table *table, uint64_t key, void *value);
void table_remove(struct table *table, uint64_t key);
void table_free(struct table *table);
/* The same, for values that came from malloc() and belong to the table. */
void table_free_values(struct table *table);

/* The first used slot at or after `at`, or NULL. */
struct table_slot *table_scan(const struct table *table, size_t at);

#define table_each(slot, table)                                \
    for (struct table_slot *slot = table_scan(table, 0); slot; \
         slot = table_scan(table, slot - (table)->slots + 1))
