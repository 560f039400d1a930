/* Tests of the parts that need neither a kernel nor a file. Each NAME.c is a program of its own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail /* hookperf has its own */

#include "stream/encode.h"
#include "stream/order.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
                                                          \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

#define CASE cmocka_unit_test

/* Adds an event whose samples have a task, a time, an ip and a chain. */
static inline struct event *add_event(struct event_set *events)
{
    return event_set_add(events, "event",
                         &(struct perf_event_attr){
                             .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                            PERF_SAMPLE_CALLCHAIN,
                             .sample_id_all = true,
                         });
}

/* Hands the records to `order` as one chunk, and empties the buffer. */
static inline void push(struct order *order, struct buffer *records)
{
    order_push(order, chunk_from(records->bytes, records->size));
    buffer_free(records);
}
