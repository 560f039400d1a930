#include "stream/readings.h"

static uint64_t *total_of(struct readings *readings, const struct event *event,
                          const struct record *record, uint64_t id)
{
    uint32_t tid = member_get(record, event->layout.fixed.tid, 0) >> 32;
    /* Threads that inherit an event share its id, but each counts for itself. */
    uint64_t key = event->attr.inherit ? hash_mix(hash_mix(0, id), tid) : id;
    uint64_t *total = table_get(&readings->totals, key);

    if (!total)
        table_put(&readings->totals, key, total = xzalloc(sizeof(*total)));
    return total;
}

/* Returns where the value of the sample's own counter is, or NULL. */
static const loose_u64 *convert(struct readings *readings, const struct event_set *events,
                                const struct record *record, bool to_totals)
{
    const struct event *event = event_set_owner(events, record);
    const struct counter_members *at = &event->layout.counters;
    /* sample_decode() has checked that these are all there. */
    loose_u64 *words = (void *)((char *)record + event->layout.fixed.size);
    loose_u64 *value = words + at->first, *own = NULL;

    if (!(event->attr.sample_type & PERF_SAMPLE_READ) || !at->id)
        return NULL;
    for (uint64_t left = at->is_group ? words[0] : 1; left; left--, value += at->stride) {
        uint64_t *total = total_of(readings, event, record, value[at->id]);
        uint64_t given = *value;

        if (to_totals) {
            *value = *total += given;
        } else {
            *value -= given >= *total ? *total : 0;
            *total = given;
        }
        if (!own && table_get(&events->by_id, value[at->id]) == event)
            own = value;
    }
    return own;
}

void readings_to_increments(struct readings *readings, const struct event_set *events,
                            struct hp_sample *samples, int count)
{
    for (struct hp_sample *sample = samples; sample < samples + count; sample++) {
        const loose_u64 *own = convert(readings, events, sample->record, false);

        sample->period = own ? *own : sample->period;
    }
}

void readings_to_totals(struct readings *readings, const struct event_set *events, void *records,
                        size_t size)
{
    record_each (record, records, size) {
        if (record->type == PERF_RECORD_SAMPLE)
            convert(readings, events, record, true);
    }
}

void readings_free(struct readings *readings)
{
    table_free_values(&readings->totals);
}
