#include "base/clock.h"
#include "unit.h"

/* The next sample's ip, or zero if none is due. */
static uint64_t pop(const struct event *event, struct order *order, uint64_t horizon)
{
    const struct record *record = order_pop(order, horizon);
    struct hp_sample sample = {0};

    assert_true(!record || sample_decode(event, record, &sample) == 0);
    return sample.ip;
}

TEST(holds_back_what_is_after_the_horizon)
{
    struct event_set events = {0};
    const struct event *event = add_event(&events);
    struct order *order = order_new(&events);
    struct buffer records = {0};

    encode_sample(&records, event, &(struct hp_sample){.time = 30, .ip = 3});
    encode_sample(&records, event, &(struct hp_sample){.time = 10, .ip = 1});
    push(order, &records);
    assert_int_equal(pop(event, order, 15), 1);
    assert_int_equal(pop(event, order, 15), 0);
    encode_sample(&records, event, &(struct hp_sample){.time = 20, .ip = 2});
    push(order, &records);
    assert_int_equal(pop(event, order, 30), 2);
    assert_int_equal(pop(event, order, 30), 3);
    order_free(order);
    event_set_free(&events);
}

TEST(sorts_by_time_and_then_by_arrival)
{
    struct event_set events = {0};
    const struct event *event = add_event(&events);
    struct order *order = order_new(&events);
    struct buffer records = {0};
    uint64_t previous = 0, count = 0;

    for (uint64_t i = 1; i <= 5000; i++) {
        uint64_t time = 1 + hash_mix(7, i) % 300;

        encode_sample(&records, event, &(struct hp_sample){.time = time, .ip = time << 32 | i});
        if (i % 100 == 0)
            push(order, &records);
    }
    for (uint64_t ip; (ip = pop(event, order, TIME_NEVER)); previous = ip, count++)
        assert_true(ip > previous);
    assert_int_equal(count, 5000);
    order_free(order);
    event_set_free(&events);
}

TEST(tells_when_its_limit_has_broken_the_order)
{
    struct event_set events = {0};
    const struct event *event = add_event(&events);
    struct order *order = order_new(&events);
    struct buffer records = {0};
    /* Only its start is read, so the rest takes no memory. */
    struct chunk *huge = chunk_new(ORDER_LIMIT);

    encode_sample(&records, event, &(struct hp_sample){.time = 20, .ip = 2});
    encode_sample(&records, event, &(struct hp_sample){.time = 40, .ip = 4});
    memcpy(huge->bytes, records.bytes, records.size);
    buffer_free(&records);
    huge->is_sorted = true;
    order_push(order, huge);
    assert_int_equal(pop(event, order, 5), 2);

    encode_sample(&records, event, &(struct hp_sample){.time = 30});
    push(order, &records);
    assert_false(order_is_broken(order));
    encode_sample(&records, event, &(struct hp_sample){.time = 10});
    push(order, &records);
    assert_true(order_is_broken(order));
    order_free(order);
    event_set_free(&events);
}

TEST(reads_back_every_member_of_a_sample_and_a_trailer)
{
    struct event_set events = {0};
    struct perf_event_attr attr = {
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
                       PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW,
        .sample_id_all = true,
    };
    struct event *event = event_set_add(&events, "all", &attr);
    AUTO_BUFFER struct buffer out = {0};
    struct hp_sample sample = {
        .ip = 1, .pid = 2, .tid = 3, .time = 4, .addr = 5, .cpu = 6, .period = 7};
    /* As linux/perf_event.h has them, after the header. */
    const uint64_t members[] = {1, 3ULL << 32 | 2, 4, 5, 9, 9, 6, 7},
                   trailer[] = {3ULL << 32 | 2, 4, 9, 9, 6};

    event_set_add_id(&events, event, 9);
    assert_int_equal(encode_sample(&out, event, &sample), 0);
    assert_memory_equal(out.bytes + sizeof(struct record), members, sizeof(members));
    assert_int_equal(sample_decode(event, (const void *)out.bytes, &sample), 0);
    assert_true(sample.tid == 3 && sample.addr == 5 && sample.cpu == 6 && sample.period == 7);

    buffer_truncate(&out, 0);
    encode_lost(&(struct encoder){&out, event, {4, 2, 3, 6}}, 1);
    assert_memory_equal(out.bytes + sizeof(struct lost_record), trailer, sizeof(trailer));

    struct stamp stamp = record_stamp(&events, (const void *)out.bytes);
    assert_true(stamp.time == 4 && stamp.pid == 2 && stamp.tid == 3 && stamp.cpu == 6);
    event_set_free(&events);
}

RUN_TESTS(CASE(holds_back_what_is_after_the_horizon), CASE(sorts_by_time_and_then_by_arrival),
          CASE(tells_when_its_limit_has_broken_the_order),
          CASE(reads_back_every_member_of_a_sample_and_a_trailer))
