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

struct call_hit {
    uint64_t key;  /* stands for the event and the place on a stack */
    unsigned role; /* of enum site_role */
    bool sets_trampoline;
    bool has_trampoline; /* one seems to be in place of the return address already */
};

/* Returns how many calls of the probed function end with this hit. */
size_t tail_calls_hit(struct tail_calls *calls, struct call_hit hit);
void tail_calls_free(struct tail_calls *calls);
