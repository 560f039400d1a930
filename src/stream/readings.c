#include "stream/readings.h"

static void apply(struct readings *readings, const struct event_set *events,
                  const struct event *event, struct hp_sample *sample)
{
    /* sample_decode() has checked that these are all there. */
    const loose_u64 *words = (const void *)((const char *)sample->record + event->fixed.size);
    uint64_t format = event->attr.read_format;
    size_t times =
        !!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) + !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    bool is_group = format & PERF_FORMAT_GROUP;
    const loose_u64 *value = is_group ? words + 1 + times : words;

    for (uint64_t left = is_group ? words[0] : 1; left; left--) {
        uint64_t id = value[is_group ? 1 : 1 + times];

        if (table_get(&events->by_id, id) == event) {
            /* Threads that inherit an event share its id, but each counts for itself. */
            uint64_t key = event->attr.inherit ? hash_mix(hash_mix(0, id), sample->tid) : id;
            uint64_t *last = table_get(&readings->last, key) ?: xzalloc(sizeof(*last));

            table_put(&readings->last, key, last);
            sample->period = *value - (*value >= *last ? *last : 0);
            *last = *value;
            return;
        }
        value += 2 + !!(format & PERF_FORMAT_LOST);
    }
}

void readings_apply(struct readings *readings, const struct event_set *events,
                    struct hp_sample *samples, int count)
{
    for (int i = 0; i < count; i++) {
        const struct event *event = events->list.items[samples[i].event];

        if ((event->attr.sample_type & PERF_SAMPLE_READ) &&
            (event->attr.read_format & PERF_FORMAT_ID))
            apply(readings, events, event, &samples[i]);
    }
}

void readings_free(struct readings *readings)
{
    table_each (slot, &readings->last)
        free(slot->value);
    table_free(&readings->last);
}
