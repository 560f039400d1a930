/*
 * A function that starts with a loop reaches its entry probe at each turn. A jump that may lead
 * back there marks the call, and the next hit takes the mark away.
 */
#pragma once

#include "base/table.h"

/* A zeroed one is ready. */
struct turns {
    struct table marked;
};

/* `key` and `role` are as in struct call_hit. Returns whether a call begins with this hit. */
bool turns_hit(struct turns *turns, uint64_t key, unsigned role);
void turns_free(struct turns *turns);
