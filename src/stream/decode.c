#include "stream/decode.h"

#include <string.h>

#include "stream/cursor.h"

static inline void skip_words(struct cursor *cursor, uint64_t flags)
{
    for (; flags; flags &= flags - 1)
        cursor_u64(cursor);
}

static inline void skip_counter_values(struct cursor *cursor, uint64_t format)
{
    uint64_t counters = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
    size_t words_each = 1 + !!(format & PERF_FORMAT_ID) + !!(format & PERF_FORMAT_LOST);

    skip_words(cursor, format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    cursor_take(cursor, counters, words_each * sizeof(uint64_t));
}

/* Returns whether the record holds all that the event's layout demands. */
static inline __attribute__((always_inline)) bool decode_variable_part(const struct event *event,
                                                                       const struct record *record,
                                                                       struct hp_sample *sample)
{
    const uint64_t layout = event->attr.sample_type;

    if (record->size < event->fixed.size)
        return false;

    struct cursor cursor = {(const char *)record + event->fixed.size,
                            (const char *)record_after(record), false};

    sample->chain = sample->raw = NULL;
    sample->chain_length = sample->raw_size = 0;
    sample->truncated = false;
    if (layout & PERF_SAMPLE_READ)
        skip_counter_values(&cursor, event->attr.read_format);
    if (layout & PERF_SAMPLE_CALLCHAIN) {
        uint64_t length = cursor_u64(&cursor);
        const loose_u64 *chain = cursor_take(&cursor, length, sizeof(*chain));

        sample->chain = chain;
        sample->chain_length = (int32_t)length;
        sample->truncated = chain && length && chain[length - 1] == CHAIN_TRUNCATED;
    }
    if (layout & PERF_SAMPLE_RAW) {
        sample->raw_size = (int32_t)cursor_u32(&cursor);
        sample->raw = cursor_take(&cursor, (uint32_t)sample->raw_size, 1);
    }
    sample->rest = cursor.at;
    return !cursor.overrun;
}

static inline uint64_t member(const struct record *record, unsigned offset, uint64_t otherwise)
{
    return offset ? *(const loose_u64 *)((const char *)record + offset) : otherwise;
}

static int fail_short_sample(const struct event *event)
{
    return fail("a sample of '%s' is too short for what it should hold", event->name);
}

static inline __attribute__((always_inline)) bool
decode(const struct event *event, const struct record *record, struct hp_sample *restrict sample)
{
    const struct fixed_members *at = &event->fixed;

    if (!decode_variable_part(event, record, sample))
        return false;

    uint64_t ids = member(record, at->tid, UINT64_MAX);

    sample->record = record;
    sample->time = member(record, at->time, 0);
    sample->ip = member(record, at->ip, 0);
    sample->addr = member(record, at->addr, 0);
    sample->period = member(record, at->period, event->attr.freq ? 0 : event->attr.sample_period);
    sample->pid = (int32_t)ids;
    sample->tid = (int32_t)(ids >> 32);
    sample->cpu = (int32_t)member(record, at->cpu, UINT64_MAX);
    sample->event = event->index;
    sample->kernel = record_in_kernel(record);
    sample->verdict = HP_KEPT;
    return true;
}

int sample_decode(const struct event *event, const struct record *record, struct hp_sample *sample)
{
    return decode(event, record, sample) ? 0 : fail_short_sample(event);
}

int samples_decode(const struct event_set *events, struct span *span,
                   struct hp_sample *restrict samples, int room)
{
    const struct record *record = span->next;
    int count = 0;

    for (; count < room && record != span->end && record->type == PERF_RECORD_SAMPLE; count++) {
        const struct event *event = event_set_owner(events, record);

        if (!event || record->size < event->fixed.size ||
            member(record, event->fixed.time, 0) > span->latest ||
            !decode(event, record, &samples[count]))
            break;
        record = record_after(record);
    }
    span->next = record;
    return count;
}

size_t samples_check(const struct event_set *events, const char *bytes, size_t size, uint64_t *time)
{
    uint64_t previous = *time;
    struct hp_sample unused;
    size_t at = 0;

    for (const struct record *record; (record = record_within(bytes, at, size));
         at += record->size) {
        if (record->type != PERF_RECORD_SAMPLE || record->size < sizeof(*record))
            break;

        const struct event *event = event_set_owner(events, record);
        if (!event || !decode_variable_part(event, record, &unused) ||
            member(record, event->fixed.time, 0) < previous)
            break;
        previous = member(record, event->fixed.time, 0);
    }
    *time = previous;
    return at;
}

static bool is_complete(const struct record *record)
{
    const struct deferred_record *deferred = (const void *)record;

    switch (record->type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return record->size >= sizeof(struct task_record);
    case PERF_RECORD_COMM:
        return record_text(record, sizeof(struct comm_record));
    case PERF_RECORD_MMAP:
        return record_text(record, sizeof(struct mmap_record));
    case PERF_RECORD_MMAP2:
        return record_text(record, sizeof(struct mmap2_record));
    case PERF_RECORD_LOST:
        return record->size >= sizeof(struct lost_record);
    case PERF_RECORD_LOST_SAMPLES:
        return record->size >= sizeof(struct lost_samples_record);
    case RECORD_CALLCHAIN_DEFERRED:
        return record->size >= sizeof(*deferred) &&
               deferred->count <= (record->size - sizeof(*deferred)) / sizeof(uint64_t);
    default:
        return true;
    }
}

int record_check(const struct event_set *events, const struct record *record)
{
    struct hp_sample unused;

    if (record->type != PERF_RECORD_SAMPLE)
        return is_complete(record)
                   ? 0
                   : fail("a record of type %u is too short for what it should hold", record->type);

    const struct event *event = event_set_owner(events, record);
    if (!event)
        return fail("a sample belongs to none of the recording's events");
    return decode_variable_part(event, record, &unused) ? 0 : fail_short_sample(event);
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
        stamp.pid = (int32_t)cursor_u32(&cursor);
        stamp.tid = (int32_t)cursor_u32(&cursor);
    }
    if (layout & PERF_SAMPLE_TIME)
        stamp.time = cursor_u64(&cursor);
    if (stamp.time == UINT64_MAX) /* perf's other way to say that there is none */
        stamp.time = 0;
    skip_words(&cursor, layout & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
    if (layout & PERF_SAMPLE_CPU)
        stamp.cpu = (int32_t)cursor_u32(&cursor);
    return stamp;
}

uint64_t record_time_by_owner(const struct event_set *events, const struct record *record)
{
    if (record->type != PERF_RECORD_SAMPLE)
        return record_stamp(events, record).time;

    const struct event *event = event_set_owner(events, record);

    return event && record->size >= event->fixed.size ? member(record, event->fixed.time, 0) : 0;
}

bool record_predates(const struct event_set *events, const struct record *record)
{
    const struct event *event = event_set_owner(events, record);

    if (!event || !event->attr.sample_id_all || !(event->attr.sample_type & PERF_SAMPLE_TIME))
        return false;
    return record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2 ||
           record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_FORK ||
           record->type == PERF_RECORD_KSYMBOL;
}

const char *record_text(const struct record *record, size_t offset)
{
    const char *start = (const char *)record;

    if (offset >= record->size || !memchr(start + offset, '\0', record->size - offset))
        return NULL;
    return start + offset;
}
