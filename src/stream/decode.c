#include "stream/decode.h"

#include "stream/hook_records.h"

#include <string.h>

#include "stream/chain.h"
#include "stream/cursor.h"
#include "stream/saved.h"

/* The records were read by another CPU, and are not in the cache of this one. */
#define PREFETCH_DISTANCE 2048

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

/* The members of a sample from here on. */
#define SAME_IN_TWINS offsetof(struct hp_sample, event)

/*
 * Most samples of a flood are twins of the one before: of the same event and size, with every
 * member in the same place. Three words tell that, and the rest needs no second check.
 */
struct twin_test {
    uint64_t header, id;
    uint32_t raw_size;
    uint8_t id_offset, raw_offset; /* zero where there is none, which reads the header instead */
    uint16_t size;                 /* zero if the event's samples are not known to have twins */
};

static inline struct twin_test twin_test_for(const struct event_set *events,
                                             const struct event *event, const struct record *model)
{
    const uint64_t layout = event->attr.sample_type;
    const char *bytes = (const char *)model;
    uint8_t id_offset = events->list.count > 1 ? events->sample_id_offset : 0;
    uint8_t raw_offset = layout & PERF_SAMPLE_RAW ? event->layout.fixed.size : 0;

    if (layout & (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN))
        return (struct twin_test){0};
    return (struct twin_test){
        .header = *(const loose_u64 *)bytes,
        .id = *(const loose_u64 *)(bytes + id_offset),
        .raw_size = *(const loose_u32 *)(bytes + raw_offset),
        .id_offset = id_offset,
        .raw_offset = raw_offset,
        .size = model->size,
    };
}

/* There must be `test->size` bytes at `record`. */
static inline bool is_twin(const struct twin_test *test, const char *record)
{
    return *(const loose_u64 *)record == test->header &&
           *(const loose_u64 *)(record + test->id_offset) == test->id &&
           *(const loose_u32 *)(record + test->raw_offset) == test->raw_size;
}

int sample_decode(const struct event *event, const struct record *record, struct hp_sample *sample)
{
    if (!decode(event, record, sample))
        return fail("a sample of '%s' is too short for what it should hold", event->name);
    return 0;
}

/* It is counted from the end, where only a copy of the AUX buffer has no fixed size. */
uint64_t sample_cgroup(const struct event *event, const struct hp_sample *sample)
{
    uint64_t type = event->attr.sample_type;
    int words =
        1 + __builtin_popcountll(type & (PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE));
    const char *end = (const char *)record_after(sample->record);
    int back = words * (int)sizeof(uint64_t);

    if (!(type & PERF_SAMPLE_CGROUP) || (type & PERF_SAMPLE_AUX) ||
        end - (const char *)sample->rest < back)
        return 0;
    return member_get(end, -back, 0);
}

/*
 * Decodes the twins that follow samples[-1], and returns how many there were. Not inlined, so that
 * its loop has the registers to itself.
 */
static __attribute__((noinline)) int decode_twins(const struct event_set *events,
                                                  const struct event *event,
                                                  const struct span *span,
                                                  struct hp_sample *restrict samples, int room)
{
    const struct hp_sample model = samples[-1];
    const struct twin_test test = twin_test_for(events, event, model.record);
    const struct fixed_members at = event->layout.fixed;
    const char *record = (const char *)model.record;
    const ptrdiff_t raw = model.raw ? (const char *)model.raw - record : 0;
    const ptrdiff_t rest = (const char *)model.rest - record;
    const uint64_t latest = span->latest;
    struct hp_sample *sample = samples;

    if (!test.size || !at.ip || !at.tid || !at.time)
        return 0;
    room = (int)MIN(room, ((const char *)span->end - record) / test.size - 1);
    for (; sample < samples + room; sample++) {
        record += test.size;

        uint64_t time = *(const loose_u64 *)(record + at.time);
        uint64_t ids = *(const loose_u64 *)(record + at.tid);

        if (!is_twin(&test, record) || time > latest)
            break;
        __builtin_prefetch(record + PREFETCH_DISTANCE);
        /* One by one: for an initializer, gcc first clears the struct with a slow `rep stos`. */
        sample->record = (const struct record *)record;
        sample->chain = NULL;
        sample->raw = raw ? (const uint8_t *)record + raw : NULL;
        sample->rest = record + rest;
        sample->time = time;
        sample->ip = *(const loose_u64 *)(record + at.ip);
        sample->addr = member_get(record, at.addr, 0);
        sample->period = member_get(record, at.period, model.period);
        sample->pid = (int32_t)ids;
        sample->tid = (int32_t)(ids >> 32);
        sample->cpu = (int32_t)member_get(record, at.cpu, UINT64_MAX);
        memcpy((char *)sample + SAME_IN_TWINS, (const char *)&model + SAME_IN_TWINS,
               sizeof(model) - SAME_IN_TWINS);
    }
    return (int)(sample - samples);
}

int samples_decode(const struct event_set *events, struct span *span,
                   struct hp_sample *restrict samples, int room)
{
    const struct record *record = span->next;
    int count = 0;

    while (count < room && record != span->end && record->type == PERF_RECORD_SAMPLE) {
        const struct event *event = event_set_owner(events, record);

        if (!event || record->size < event->layout.fixed.size ||
            member_get(record, event->layout.fixed.time, 0) > span->latest ||
            !decode(event, record, &samples[count]))
            break;
        __builtin_prefetch((const char *)record + PREFETCH_DISTANCE);
        count++;
        if (record_after(record) != span->end && record_after(record)->size == record->size)
            count += decode_twins(events, event, span, samples + count, room - count);
        record = record_after(samples[count - 1].record);
    }
    span->next = record;
    return count;
}

size_t samples_check(const struct event_set *events, const char *bytes, size_t size, uint64_t *time)
{
    struct twin_test test = {0};
    uint64_t previous = *time;
    int time_offset = 0;
    struct hp_sample unused;
    size_t at = 0;

    for (;;) {
        const struct record *record = (const struct record *)(bytes + at);

        if (!test.size || size - at < test.size || !is_twin(&test, bytes + at)) {
            if (!record_within(bytes, at, size) || record->type != PERF_RECORD_SAMPLE ||
                record->size < sizeof(*record))
                break;

            const struct event *event = event_set_owner(events, record);
            if (!event || !decode_variable_part(event, record, &unused))
                break;
            test = twin_test_for(events, event, record);
            time_offset = event->layout.fixed.time;
        }
        if (member_get(record, time_offset, 0) < previous)
            break;
        previous = member_get(record, time_offset, 0);
        at += test.size ?: record->size;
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
    case PERF_RECORD_CGROUP:
        return record_text(record, sizeof(struct cgroup_record));
    case PERF_RECORD_LOST:
        return record->size >= sizeof(struct lost_record);
    case PERF_RECORD_LOST_SAMPLES:
        return record->size >= sizeof(struct lost_samples_record);
    case RECORD_CALLCHAIN_DEFERRED:
        return record->size >= sizeof(*deferred) &&
               deferred->count <= (record->size - sizeof(*deferred)) / sizeof(uint64_t);
    default:
        return !record_is_saved(record) || saved_is_complete(record);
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
    if (record_is_from_hook(record) || (record_is_saved(record) && saved_is_complete(record)))
        return (struct stamp){member_get(record, offsetof(struct hp_call_record, time), 0), -1, -1,
                              -1};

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
           record->type == PERF_RECORD_KSYMBOL || record->type == PERF_RECORD_CGROUP;
}

const char *record_text(const struct record *record, size_t offset)
{
    const char *start = (const char *)record;

    if (offset >= record->size || !memchr(start + offset, '\0', record->size - offset))
        return NULL;
    return start + offset;
}
