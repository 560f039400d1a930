#include "stream/tail_calls.h"

#include "stream/probe_layout.h"

/* A call that an exception ends stays until its place is used again, which may be never. */
#define MOST_UNDER_WAY (1 << 20)

#define JUMPS (SITE_TAIL_CALL | SITE_ONWARD_CALL)
#define ENDS (SITE_OWN | SITE_SHARED_RETURN)

/* Small enough to be kept in the table itself. */
union chain_of_calls {
    struct {
        uint32_t count;      /* calls of the probed function that have jumped on */
        uint16_t jump;       /* the role of the last hit, if that was at a jump */
        bool has_trampoline; /* that jump has set one */
    };
    void *packed;
};

/* A conditional jump may not have been taken, and only the next hit tells. */
static void settle_jump(union chain_of_calls *chain, unsigned role)
{
    bool was_taken = role & (SITE_ARRIVAL | SITE_ONWARD_CALL | SITE_SHARED_RETURN);

    if ((role & SITE_ARRIVAL) && !chain->jump)
        chain->count = 0; /* a new call, so an exception or a longjmp has ended the others */
    chain->count += was_taken && chain->jump == SITE_TAIL_CALL;
    chain->jump = 0;
}

size_t tail_calls_hit(struct tail_calls *calls, struct call_hit hit)
{
    uint64_t key = hit.key;
    unsigned role = hit.role;
    union chain_of_calls chain = {.packed = table_get(&calls->under_way, key)};
    bool was_known = chain.packed;

    /* If the trampoline is gone and has not been hit, a longjmp has ended the calls. */
    if (chain.has_trampoline && !hit.has_trampoline && (role & SITE_ARRIVAL))
        chain.packed = NULL;
    settle_jump(&chain, role);
    if ((role & SITE_TAIL_CALL) || chain.count)
        chain.jump = role & JUMPS;
    chain.has_trampoline = chain.jump && hit.sets_trampoline;
    if (calls->under_way.count == MOST_UNDER_WAY)
        tail_calls_free(calls);
    if (chain.packed && !(role & ENDS))
        table_put(&calls->under_way, key, chain.packed);
    else if (was_known)
        table_remove(&calls->under_way, key);
    return role & ENDS ? chain.count + !!(role & SITE_OWN) : 0;
}

void tail_calls_free(struct tail_calls *calls)
{
    table_free(&calls->under_way);
}
