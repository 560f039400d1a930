#include "stream/rides.h"

#include "base/memory.h"

struct kept_chain {
    size_t length;
    uint64_t words[];
};

static uint64_t key_of(uint64_t tid, uint64_t kind)
{
    return tid * HP_RIDER_KINDS + kind;
}

void rides_note(struct rides *rides, const struct hp_ride_record *ride)
{
    uint64_t key = key_of(ride->tid, ride->kind);

    if (ride->time > rides->generation_time + (2ULL << HP_RIDE_EPOCH_BIT)) {
        table_free_values(&rides->older_chains);
        rides->older_chains = rides->chains;
        rides->chains = (struct table){0};
        rides->generation_time = ride->time;
    }
    if (ride->id)
        table_put(&rides->latest, key, (void *)ride->id); /* NOLINT(performance-no-int-to-ptr) */
    else
        table_remove(&rides->latest, key);
}

uint64_t rides_take(struct rides *rides, int tid, enum hp_rider_kind kind)
{
    uint64_t id = (uintptr_t)table_get(&rides->latest, key_of(tid, kind));

    table_remove(&rides->latest, key_of(tid, kind));
    return id;
}

void rides_keep_chain(struct rides *rides, uint64_t id, struct chain chain)
{
    struct kept_chain *kept = xzalloc(sizeof(*kept) + chain.length * sizeof(uint64_t));

    kept->length = chain.length;
    memcpy(kept->words, chain.words, chain.length * sizeof(uint64_t));
    free(table_get(&rides->chains, id));
    table_put(&rides->chains, id, kept);
}

struct chain rides_chain(const struct rides *rides, uint64_t id)
{
    const struct kept_chain *kept =
        table_get(&rides->chains, id) ?: table_get(&rides->older_chains, id);

    return kept ? (struct chain){kept->words, kept->length} : (struct chain){0};
}

void rides_free(struct rides *rides)
{
    table_free(&rides->latest);
    table_free_values(&rides->chains);
    table_free_values(&rides->older_chains);
}
