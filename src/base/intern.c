#include "base/intern.h"

#include "base/memory.h"

const char *string_pool_intern(struct string_pool *pool, const char *text)
{
    if (!text)
        return NULL;
    /* Of two strings with one hash, the later takes the next free key. */
    for (uint64_t key = hash_bytes(0, text, strlen(text));; key++) {
        char *known = table_get(&pool->by_hash, key);

        if (!known)
            table_put(&pool->by_hash, key, known = xstrdup(text));
        if (strcmp(known, text) == 0)
            return known;
    }
}

void string_pool_free(struct string_pool *pool)
{
    table_free_values(&pool->by_hash);
}
