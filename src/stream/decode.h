/* Reading records. Every access is checked against the record's size. */
#pragma once

#include "stream/events.h"
#include "stream/sample.h"

/* When and where a record other than a sample was made. */
struct stamp {
    uint64_t time;    /* zero when not recorded */
    int32_t pid, tid; /* -1 when not recorded */
    int32_t cpu;      /* likewise */
};

/* Fails if the sample is shorter than its event's layout demands. */
int sample_decode(const struct event *event, const struct record *record, struct hp_sample *sample);

/* The id of its task's cgroup; zero if that was not recorded. */
uint64_t sample_cgroup(const struct event *event, const struct hp_sample *sample);

/*
 * Decodes samples from the start of the span and moves it on, up to a record that is not a sample,
 * is too late or is malformed. Returns how many.
 */
int samples_decode(const struct event_set *events, struct span *span, struct hp_sample *samples,
                   int room);

/* How many of the bytes are sound samples in time order from `time` on, which it moves along. */
size_t samples_check(const struct event_set *events, const char *bytes, size_t size,
                     uint64_t *time);

/* Fails for a record that a later stage would refuse, while its place in a file is still known.
 * `events` may be NULL for a record that is no sample. */
int record_check(const struct event_set *events, const struct record *record);

struct stamp record_stamp(const struct event_set *events, const struct record *record);

uint64_t record_time_by_owner(const struct event_set *events, const struct record *record);

/* Zero for a record that has no time. */
static inline uint64_t record_time(const struct event_set *events, const struct record *record)
{
    int offset = events->sample_time_offset;

    if (record->type == PERF_RECORD_SAMPLE && offset && record->size >= offset + sizeof(uint64_t))
        return member_get(record, offset, 0);
    return record_time_by_owner(events, record);
}

/* Whether a record without a time tells of what was there before the recording. */
bool record_predates(const struct event_set *events, const struct record *record);

/*
 * Where a record belongs in time order. One without a time stays behind the one before it, unless
 * it predates the recording: `perf record --overwrite` writes those last.
 */
static inline uint64_t record_place(const struct event_set *events, const struct record *record,
                                    uint64_t previous)
{
    return record_time(events, record) ?: record_predates(events, record) ? 0 : previous;
}

/* The NUL-terminated text at `offset`, or NULL if the record ends before it does. */
const char *record_text(const struct record *record, size_t offset);
