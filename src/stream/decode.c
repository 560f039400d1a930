#include "stream/decode.h"

#include <string.h>

/* Reading past the end yields zeros and sets `overrun`, so one test at the end is enough. */
struct cursor {
    const char *at;
    const char *end;
    bool overrun;
};

static inline const void *take(struct cursor *cursor, uint64_t count, size_t item_size)
{
    const char *start = cursor->at;

    if (count > (size_t)(cursor->end - start) / item_size) {
        cursor->overrun = true;
        return NULL;
    }
    cursor->at += count * item_size;
    return start;
}

static inline uint64_t take_u64(struct cursor *cursor)
{
    const loose_u64 *word = take(cursor, 1, sizeof(*word));

    return word ? *word : 0;
}

static inline int32_t take_i32(struct cursor *cursor)
{
    const loose_u32 *word = take(cursor, 1, sizeof(*word));

    return word ? (int32_t)*word : 0;
}

static inline void skip_words(struct cursor *cursor, uint64_t flags)
{
    for (; flags; flags &= flags - 1)
        take_u64(cursor);
}

static void skip_counter_values(struct cursor *cursor, uint64_t format)
{
    uint64_t counters = format & PERF_FORMAT_GROUP ? take_u64(cursor) : 1;
    size_t words_each = 1 + __builtin_popcountll(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));

    skip_words(cursor, format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    take(cursor, counters, words_each * sizeof(uint64_t));
}

int sample_decode(const struct event *event, const struct record *record, struct hp_sample *sample)
{
    const struct perf_event_attr *attr = &event->attr;
    const uint64_t layout = attr->sample_type;
    struct cursor cursor = {(const char *)(record + 1), (const char *)record_after(record), false};

    sample->record = record;
    sample->event = event->index;
    sample->kernel = record_in_kernel(record);
    sample->truncated = false;
    sample->verdict = HP_KEPT;
    sample->pid = sample->tid = sample->cpu = -1;
    sample->chain = sample->raw = NULL;
    sample->chain_length = sample->raw_size = 0;

    skip_words(&cursor, layout & PERF_SAMPLE_IDENTIFIER);
    sample->ip = layout & PERF_SAMPLE_IP ? take_u64(&cursor) : 0;
    if (layout & PERF_SAMPLE_TID) {
        sample->pid = take_i32(&cursor);
        sample->tid = take_i32(&cursor);
    }
    sample->time = layout & PERF_SAMPLE_TIME ? take_u64(&cursor) : 0;
    sample->addr = layout & PERF_SAMPLE_ADDR ? take_u64(&cursor) : 0;
    skip_words(&cursor, layout & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
    if (layout & PERF_SAMPLE_CPU)
        sample->cpu = (int32_t)take_u64(&cursor);
    if (layout & PERF_SAMPLE_PERIOD)
        sample->period = take_u64(&cursor);
    else
        sample->period = attr->freq ? 0 : attr->sample_period;
    if (layout & PERF_SAMPLE_READ)
        skip_counter_values(&cursor, attr->read_format);
    if (layout & PERF_SAMPLE_CALLCHAIN) {
        uint64_t length = take_u64(&cursor);

        sample->chain = take(&cursor, length, sizeof(uint64_t));
        sample->chain_length = (int32_t)length;
    }
    if (layout & PERF_SAMPLE_RAW) {
        sample->raw_size = take_i32(&cursor);
        sample->raw = take(&cursor, (uint32_t)sample->raw_size, 1);
    }
    sample->rest = cursor.at;
    if (cursor.overrun)
        return fail("a sample of '%s' is too short for what it should hold", event->name);
    return 0;
}

struct stamp record_stamp(const struct event_set *events, const struct record *record)
{
    const uint64_t trailer_members = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                     PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                                     PERF_SAMPLE_IDENTIFIER;
    struct stamp stamp = {.pid = -1, .tid = -1, .cpu = -1};

    if (record->type >= RECORD_FIRST_USER_TYPE)
        return stamp;

    const struct event *event = event_set_owner(events, record);
    if (!event || !event->attr.sample_id_all)
        return stamp;

    uint64_t layout = event->attr.sample_type & trailer_members;
    size_t size = __builtin_popcountll(layout) * sizeof(uint64_t);
    if (record->size < sizeof(*record) + size)
        return stamp;

    const char *end = (const char *)record_after(record);
    struct cursor cursor = {end - size, end, false};

    if (layout & PERF_SAMPLE_TID) {
        stamp.pid = take_i32(&cursor);
        stamp.tid = take_i32(&cursor);
    }
    if (layout & PERF_SAMPLE_TIME)
        stamp.time = take_u64(&cursor);
    skip_words(&cursor, layout & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
    if (layout & PERF_SAMPLE_CPU)
        stamp.cpu = take_i32(&cursor);
    return stamp;
}

uint64_t record_time_by_owner(const struct event_set *events, const struct record *record)
{
    if (record->type != PERF_RECORD_SAMPLE)
        return record_stamp(events, record).time;

    const struct event *event = event_set_owner(events, record);
    struct hp_sample sample;

    return event && sample_decode(event, record, &sample) == 0 ? sample.time : 0;
}

const char *record_text(const struct record *record, size_t offset)
{
    const char *start = (const char *)record;

    if (offset >= record->size || !memchr(start + offset, '\0', record->size - offset))
        return NULL;
    return start + offset;
}
