#include "stream/stitch.h"

#include "unit.h"

#define COOKIE 77

static struct event_set events;
static struct order *order;
static struct stitch *stitch;

/* Thread 1 has a sample at time 10 that waits for its frames. Thread 2 has a whole one at 20. */
static int set_up(__attribute__((unused)) void **state)
{
    const uint64_t chain[] = {PERF_CONTEXT_KERNEL, 0xf00, CHAIN_USER_DEFERRED, COOKIE};
    const struct event *event = add_event(&events);
    struct buffer records = {0};

    order = order_new(&events);
    stitch = stitch_new(&events, order);
    encode_sample(&records, event,
                  &(struct hp_sample){
                      .time = 10, .tid = 1, .kernel = true, .chain = chain, .chain_length = 4});
    encode_sample(&records, event, &(struct hp_sample){.time = 20, .tid = 2});
    push(order, &records);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    stitch_free(stitch);
    order_free(order);
    event_set_free(&events);
    events = (struct event_set){0};
    return 0;
}

static void send_frames(uint32_t tid, uint64_t time)
{
    const uint64_t body[] = {COOKIE, 2, 0x1000, 0x2000, (uint64_t)tid << 32, time};
    struct record header = {RECORD_CALLCHAIN_DEFERRED, 0, sizeof(header) + sizeof(body)};
    struct buffer records = {0};

    buffer_append(&records, &header, sizeof(header));
    buffer_append(&records, body, sizeof(body));
    push(order, &records);
}

static struct hp_sample pop(uint64_t horizon)
{
    const struct record *record = stitch_pop(stitch, horizon);
    struct hp_sample sample;

    assert_non_null(record);
    assert_int_equal(sample_decode(events.list.items[0], record, &sample), 0);
    return sample;
}

TEST(joins_a_sample_with_its_frames_and_keeps_the_order)
{
    const uint64_t whole[] = {PERF_CONTEXT_KERNEL, 0xf00, PERF_CONTEXT_USER, 0x1000, 0x2000};

    assert_null(stitch_pop(stitch, 25));
    assert_int_equal(stitch_horizon(stitch, 25), 10);
    send_frames(1, 30);

    struct hp_sample first = pop(30);
    assert_int_equal(first.chain_length, COUNT_OF(whole));
    assert_memory_equal(first.chain, whole, sizeof(whole));
    assert_false(first.truncated);
    assert_int_equal(pop(30).tid, 2);
    assert_null(stitch_pop(stitch, 30));
}

TEST(takes_no_frames_of_another_thread_and_gives_up_in_time)
{
    send_frames(2, 30);
    assert_null(stitch_pop(stitch, 10 + STITCH_WAIT));

    struct hp_sample first = pop(11 + STITCH_WAIT);
    assert_true(first.tid == 1 && first.truncated);
    assert_int_equal(first.chain_length, 3);
}

RUN_TESTS(cmocka_unit_test_setup_teardown(joins_a_sample_with_its_frames_and_keeps_the_order,
                                          set_up, tear_down),
          cmocka_unit_test_setup_teardown(takes_no_frames_of_another_thread_and_gives_up_in_time,
                                          set_up, tear_down))
