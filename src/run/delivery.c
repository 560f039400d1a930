#include "run/delivery.h"

#include "base/clock.h"

#define TURN (5 * MILLISECOND)

static bool is_listening(const struct hp_engine *engine)
{
    return !engine->shared.stopped && !engine->ended;
}

static void lose(struct hp_engine *engine, uint64_t count, int cpu)
{
    if (!count || engine->shared.stopped)
        return;
    engine->shared.counts.lost += count;
    engine_fire(engine, HP_POINT_LOST, &(struct hp_loss){count, cpu, "bpf"});
}

static const struct hp_bpf_record *first_of(const struct hp_bpf_records *records)
{
    return (const struct hp_bpf_record *)(records->bytes + records->next);
}

/* Returns whether it was a record that the script will now never see. */
static bool pass_over_first(struct hp_engine *engine, struct hp_bpf_records *records)
{
    const struct hp_bpf_record *record = first_of(records);
    const struct buffer_loss *loss = (const void *)(record + 1);

    records->next += bpf_record_span(record->size);
    if (record->buffer_id == LOSS_BUFFER_ID)
        lose(engine, loss->count, loss->cpu);
    return record->buffer_id != LOSS_BUFFER_ID;
}

bool delivery_take_turn(struct delivery *delivery)
{
    struct hp_engine *engine = delivery->engine;
    struct hp_bpf_records *records = poller_peek(delivery->poller);

    if (!records)
        return false;

    uint64_t start = clock_now(), now = start;
    for (; records && now < start + TURN; records = poller_peek(delivery->poller)) {
        delivery->began = clock_now();
        if (!is_listening(engine))
            records->next = records->size;
        else if (first_of(records)->buffer_id == LOSS_BUFFER_ID)
            pass_over_first(engine, records);
        else
            engine_deliver(engine, records, start + TURN);
        now = clock_now();
    }
    delivery->began = 0;
    delivery->next_turn = now + (now - start);
    return true;
}

void delivery_offer_turn(struct delivery *delivery)
{
    if (poller_has_records(delivery->poller) && clock_now() >= delivery->next_turn)
        delivery_take_turn(delivery);
}

void delivery_give_up(struct delivery *delivery)
{
    uint64_t unseen = 0;

    for (struct hp_bpf_records *records; (records = poller_peek(delivery->poller));)
        unseen += pass_over_first(delivery->engine, records);
    lose(delivery->engine, unseen, -1);
}
