/* One copy of each distinct string, kept until the pool is freed. A zeroed pool is empty. */
#pragma once

#include "base/table.h"

struct string_pool {
    struct table by_hash;
};

/* NULL stays NULL. */
const char *string_pool_intern(struct string_pool *pool, const char *text);
void string_pool_free(struct string_pool *pool);
