/*
 * A function that ends by jumping to another returns when that one does. The other function has
 * callers of its own too, so this tells which of its returns end a call of the probed function.
 */
#pragma once

#include "base/table.h"

/* A zeroed one is ready. */
struct tail_calls {
    struct table under_way;
};

/*
 * `key` stands for the event and the place on a stack, and `role` is of enum site_role. Returns how
 * many calls of the probed function end with this hit.
 */
size_t tail_calls_hit(struct tail_calls *calls, uint64_t key, unsigned role);
void tail_calls_free(struct tail_calls *calls);
