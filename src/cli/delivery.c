#include "cli/delivery.h"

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

static const struct hp_letter *first_of(const struct hp_letters *letters)
{
    return (const struct hp_letter *)(letters->bytes + letters->next);
}

/* Returns whether it was a record that the script will now never see. */
static bool pass_over_first(struct hp_engine *engine, struct hp_letters *letters)
{
    const struct hp_letter *letter = first_of(letters);
    const struct feed_loss *loss = (const void *)(letter + 1);

    letters->next += letter_span(letter->size);
    if (letter->stream == LOSS_STREAM)
        lose(engine, loss->count, loss->cpu);
    return letter->stream != LOSS_STREAM;
}

bool delivery_take_turn(struct delivery *delivery)
{
    struct hp_engine *engine = delivery->engine;
    struct hp_letters *letters = inbox_peek(delivery->inbox);

    if (!letters)
        return false;

    uint64_t start = clock_now(), now = start;
    for (; letters && now < start + TURN; letters = inbox_peek(delivery->inbox)) {
        delivery->began = clock_now();
        if (!is_listening(engine))
            letters->next = letters->size;
        else if (first_of(letters)->stream == LOSS_STREAM)
            pass_over_first(engine, letters);
        else
            engine_deliver(engine, letters, start + TURN);
        now = clock_now();
    }
    delivery->began = 0;
    delivery->next_turn = now + (now - start);
    return true;
}

void delivery_offer_turn(struct delivery *delivery)
{
    if (inbox_has_letters(delivery->inbox) && clock_now() >= delivery->next_turn)
        delivery_take_turn(delivery);
}

void delivery_give_up(struct delivery *delivery)
{
    uint64_t unseen = 0;

    for (struct hp_letters *letters; (letters = inbox_peek(delivery->inbox));)
        unseen += pass_over_first(delivery->engine, letters);
    lose(delivery->engine, unseen, -1);
}
