#include "run/delivery.h"

#include "base/clock.h"
#include "run/pipeline.h"

#define TURN (5 * MILLISECOND)

static const struct hp_bpf_record *first_of(const struct hp_bpf_records *records)
{
    return (const struct hp_bpf_record *)(records->bytes + records->next);
}

/* Returns whether it was a record that the script will now never see. */
static bool pass_over_first(struct hp_run *run, struct hp_bpf_records *records)
{
    const struct hp_bpf_record *record = first_of(records);
    const struct buffer_loss *loss = (const void *)(record + 1);

    records->next += bpf_record_span(record->size);
    if (record->buffer_id != LOSS_BUFFER_ID)
        return true;
    losses_add(&run->losses, loss->count, "BPF record",
               "a buffer was full; send fewer, or enlarge that buffer or --backlog");
    pipeline_add_loss(run, &(struct hp_loss){loss->count, loss->cpu, "bpf"});
    return false;
}

bool delivery_take_turn(struct delivery *delivery)
{
    struct hp_run *run = delivery->run;
    struct hp_bpf_records *records = poller_peek(delivery->run->info.poller);

    if (!records)
        return false;

    uint64_t start = clock_now(), now = start;
    for (; records && now < start + TURN; records = poller_peek(delivery->run->info.poller)) {
        delivery->began = clock_now();
        if (run->stream.stopped || engine_has_ended(run->engine))
            records->next = records->size;
        else if (first_of(records)->buffer_id == LOSS_BUFFER_ID)
            pass_over_first(run, records);
        else
            engine_deliver(run->engine, records, start + TURN);
        now = clock_now();
    }
    delivery->began = 0;
    delivery->next_turn = now + (now - start);
    return true;
}

void delivery_offer_turn(struct delivery *delivery)
{
    if (poller_has_records(delivery->run->info.poller) && clock_now() >= delivery->next_turn)
        delivery_take_turn(delivery);
}

void delivery_give_up(struct delivery *delivery)
{
    uint64_t unseen = 0;

    for (struct hp_bpf_records *records; (records = poller_peek(delivery->run->info.poller));)
        unseen += pass_over_first(delivery->run, records);
    if (!delivery->run->stream.stopped)
        pipeline_lose_in_bpf(delivery->run, unseen, "BPF record",
                             "the run ended before their hooks had caught up; make those faster");
}
