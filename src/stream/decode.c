#include "stream/decode.h"

#include <string.h>

#include "stream/chain.h"
#include "stream/cursor.h"

static inline void skip_counter_values(struct cursor *cursor, const struct counter_members *at)
{
    const loose_u64 *head = cursor_take(cursor, at->first, sizeof(uint64_t));

    cursor_take(cursor, at->is_group && head ? *head : 1, at->stride * sizeof(uint64_t));
}

/* Returns whether the record holds all that the event's layout demands. */
static inline __attribute__((always_inline)) bool decode_variable_part(const struct event *event,
                                                                       const struct record *record,
                                                                       struct hp_sample *sample)
{
    const uint64_t layout = event->attr.sample_type;

    if (record->size < event->layout.fixed.size)
        return false;

    struct cursor cursor = {(const char *)record + event->layout.fixed.size,
                            (const char *)record_after(record), false};

    sample->chain = sample->raw = NULL;
    sample->chain_length = sample->raw_size = 0;
    sample->truncated = sample->partial = false;
    if (layout & PERF_SAMPLE_READ)
        skip_counter_values(&cursor, &event->layout.counters);
    if (layout & PERF_SAMPLE_CALLCHAIN) {
        uint64_t length = cursor_u64(&cursor);
        const loose_u64 *chain = cursor_take(&cursor, length, sizeof(*chain));
        enum chain_end end = chain ? chain_end_of((struct chain){chain, length}) : CHAIN_WHOLE;

        sample->chain = chain;
        sample->chain_length = (int32_t)length;
        sample->truncated = end == CHAIN_NEVER_CAME;
        sample->partial = end != CHAIN_WHOLE;
    }
    if (layout & PERF_SAMPLE_RAW) {
        sample->raw_size = (int32_t)cursor_u32(&cursor);
        sample->raw = cursor_take(&cursor, (uint32_t)sample->raw_size, 1);
    }
    sample->rest = cursor.at;
    return !cursor.overrun;
}

static inline __attribute__((always_inline)) bool
decode(const struct event *event, const struct record *record, struct hp_sample *restrict sample)
{
    const struct fixed_members *at = &event->layout.fixed;

    if (!decode_variable_part(event, record, sample))
        return false;

    uint64_t ids = member_get(record, at->tid, UINT64_MAX);

    sample->record = record;
    sample->time = member_get(record, at->time, 0);
    sample->ip = member_get(record, at->ip, 0);
    sample->addr = member_get(record, at->addr, 0);
    sample->period =
        member_get(record, at->period, event->attr.freq ? 0 : event->attr.sample_period);
    sample->pid = (int32_t)ids;
    sample->tid = (int32_t)(ids >> 32);
    sample->cpu = (int32_t)member_get(record, at->cpu, UINT64_MAX);
    sample->event = event->index;
    sample->kernel = record_in_kernel(record);
    sample->verdict = HP_KEPT;
    return true;
}

int sample_decode(const struct event *event, const struct record *record, struct hp_sample *sample)
{
    if (!decode(event, record, sample))
        return fail("a sample of '%s' is too short for what it should hold", event->name);
    return 0;
}

int samples_decode(const struct event_set *events, struct span *span,
                   struct hp_sample *restrict samples, int room)
{
    const struct record *record = span->next;
    int count = 0;

    for (; count < room && record != span->end && record->type == PERF_RECORD_SAMPLE; count++) {
        const struct event *event = event_set_owner(events, record);

        if (!event || record->size < event->layout.fixed.size ||
            member_get(record, event->layout.fixed.time, 0) > span->latest ||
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
            member_get(record, event->layout.fixed.time, 0) < previous)
            break;
        previous = member_get(record, event->layout.fixed.time, 0);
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
    case PERF_RECORD_KSYMBOL:
        return record_text(record, sizeof(struct ksymbol_record));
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
    return sample_decode(event, record, &unused);
}

struct stamp record_stamp(const struct event_set *events, const struct record *record)
{
    const struct event *event =
        record->type < RECORD_FIRST_USER_TYPE ? event_set_owner(events, record) : NULL;

    if (!event || record->size < sizeof(*record) + event->layout.trailer.size)
        return (struct stamp){.pid = -1, .tid = -1, .cpu = -1};

    const struct fixed_members *back = &event->layout.trailer;
    const struct record *end = record_after(record);
    uint64_t ids = member_get(end, -back->tid, UINT64_MAX);
    uint64_t time = member_get(end, -back->time, 0);

    return (struct stamp){
        .time = time == UINT64_MAX ? 0 : time, /* perf's other way to say that there is none */
        .pid = (int32_t)ids,
        .tid = (int32_t)(ids >> 32),
        .cpu = (int32_t)member_get(end, -back->cpu, UINT64_MAX),
    };
}

uint64_t record_time_by_owner(const struct event_set *events, const struct record *record)
{
    if (record->type != PERF_RECORD_SAMPLE)
        return record_stamp(events, record).time;

    const struct event *event = event_set_owner(events, record);

    return event && record->size >= event->layout.fixed.size
               ? member_get(record, event->layout.fixed.time, 0)
               : 0;
}

bool record_predates(const struct event_set *events, const struct record *record)
{
    const struct event *event = event_set_owner(events, record);

    if (!event || !event->layout.trailer.time)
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
