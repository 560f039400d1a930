#include "base/table.h"

#include <string.h>

#include "base/memory.h"

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    const char *at = bytes;
    uint64_t word;

    hash = hash_mix(hash, size);
    /* Two words to a step, whose multiplications overlap. */
    for (uint64_t pair[2]; size >= sizeof(pair); at += sizeof(pair), size -= sizeof(pair)) {
        memcpy(pair, at, sizeof(pair));
        hash = hash_mix(hash, pair[0] + hash_mix(0, pair[1]));
    }
    for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = hash_mix(hash, word);
    }
    word = 0;
    if (size)
        memcpy(&word, at, size);
    return hash_mix(hash, word);
}

static void grow(struct table *table)
{
    struct table old = *table;

    table->capacity = MAX(16, old.capacity * 2);
    table->slots = xzalloc(table->capacity * sizeof(*table->slots));
    table_each (slot, &old)
        *table_probe(table, slot->key) = *slot;
    free(old.slots);
}

void table_put(struct table *table, uint64_t key, void *value)
{
    if (table->count >= table->capacity / 2)
        grow(table);

    struct table_slot *slot = table_probe(table, key);
    table->count += !slot->value;
    *slot = (struct table_slot){key, value};
}

void table_remove(struct table *table, uint64_t key)
{
    if (!table_get(table, key))
        return;

    struct table_slot *hole = table_probe(table, key);
    size_t mask = table->capacity - 1;

    hole->value = NULL;
    table->count--;
    /* Entries after the hole may have probed past it, so they are placed again. */
    for (size_t at = (hole - table->slots + 1) & mask; table->slots[at].value;
         at = (at + 1) & mask) {
        struct table_slot moved = table->slots[at];

        table->slots[at].value = NULL;
        *table_probe(table, moved.key) = moved;
    }
}

struct table_slot *table_scan(const struct table *table, size_t at)
{
    for (; at < table->capacity; at++) {
        if (table->slots[at].value)
            return &table->slots[at];
    }
    return NULL;
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}

void table_free_values(struct table *table)
{
    table_each (slot, table)
        free(slot->value);
    table_free(table);
}
