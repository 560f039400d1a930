#include "stream/turns.h"

#include "stream/probe_layout.h"

bool turns_hit(struct turns *turns, uint64_t key, unsigned role)
{
    bool was_marked = table_get(&turns->marked, key);

    if (role & SITE_LOOPS_BACK)
        table_put(&turns->marked, key, turns);
    else if (was_marked)
        table_remove(&turns->marked, key);
    return (role & SITE_OWN) && !(was_marked && (role & SITE_HEADS_LOOP));
}

void turns_free(struct turns *turns)
{
    table_free(&turns->marked);
}
