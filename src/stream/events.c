#include "stream/events.h"

#include <fnmatch.h>
#include <string.h>

/* The position of `member` after those in `before`, or -1 if the layout lacks it. */
static int word_of(uint64_t layout, uint64_t member, uint64_t before)
{
    return layout & member ? __builtin_popcountll(layout & before) : -1;
}

static int sample_id_word_of(uint64_t layout)
{
    if (layout & PERF_SAMPLE_IDENTIFIER)
        return 0;
    return word_of(layout, PERF_SAMPLE_ID,
                   PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
}

bool event_set_accepts(const struct event_set *set, const struct perf_event_attr *attr)
{
    return !set->list.count || set->sample_id_word == sample_id_word_of(attr->sample_type);
}

/* The format requires all events to keep their ids in the same place, so the first one decides. */
static void locate_ids(struct event_set *set, const struct perf_event_attr *attr)
{
    uint64_t layout = attr->sample_type;

    set->sample_id_word = sample_id_word_of(layout);
    set->trailer_id_word = layout & PERF_SAMPLE_IDENTIFIER
                               ? 1
                               : word_of(layout, PERF_SAMPLE_ID,
                                         PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
    if (!attr->sample_id_all)
        set->trailer_id_word = -1;
}

/* Gives a member the next word, if the layout has it. */
static uint8_t place(struct fixed_members *members, uint64_t is_present)
{
    if (!is_present)
        return 0;
    members->size += sizeof(uint64_t);
    return members->size - sizeof(uint64_t);
}

static struct fixed_members locate_members(uint64_t layout)
{
    struct fixed_members at = {.size = sizeof(struct record)};

    place(&at, layout & PERF_SAMPLE_IDENTIFIER);
    at.ip = place(&at, layout & PERF_SAMPLE_IP);
    at.tid = place(&at, layout & PERF_SAMPLE_TID);
    at.time = place(&at, layout & PERF_SAMPLE_TIME);
    at.addr = place(&at, layout & PERF_SAMPLE_ADDR);
    place(&at, layout & PERF_SAMPLE_ID);
    place(&at, layout & PERF_SAMPLE_STREAM_ID);
    at.cpu = place(&at, layout & PERF_SAMPLE_CPU);
    at.period = place(&at, layout & PERF_SAMPLE_PERIOD);
    return at;
}

void event_set_describe(struct event_set *set, struct event *event,
                        const struct perf_event_attr *attr)
{
    event->attr = *attr;
    set->reads_counters |= (attr->sample_type & PERF_SAMPLE_READ) != 0;
    set->defers |= (*attr_flags(&event->attr) & ATTR_DEFER_CALLCHAIN) != 0;
    *attr_flags(&event->attr) &= ATTR_DEFER_CALLCHAIN - 1;
    event->fixed = locate_members(attr->sample_type);
}

struct event *event_set_add(struct event_set *set, const char *name,
                            const struct perf_event_attr *attr)
{
    struct event *event = xzalloc(sizeof(*event));
    int time_word = word_of(attr->sample_type, PERF_SAMPLE_TIME,
                            PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID);

    event->name = xstrdup(name);
    event_set_describe(set, event, attr);
    event->index = (int)set->list.count;
    if (event->index == 0) {
        locate_ids(set, attr);
        set->sample_time_word = time_word;
    } else if (set->sample_time_word != time_word) {
        set->sample_time_word = -1;
    }
    array_push(&set->list, event);
    return event;
}

void event_set_add_id(struct event_set *set, struct event *event, uint64_t id)
{
    array_push(&event->ids, id);
    table_put(&set->by_id, id, event);
}

void event_rename(struct event *event, const char *name)
{
    free(event->name);
    event->name = xstrdup(name);
}

struct event *event_set_first_recorded(const struct event_set *set)
{
    array_each (event, &set->list) {
        if ((*event)->role == EVENT_RECORDED)
            return *event;
    }
    return NULL;
}

void event_set_free(struct event_set *set)
{
    array_each (event, &set->list) {
        tracepoint_free((*event)->tracepoint);
        array_free(&(*event)->ids);
        free((*event)->name);
        free(*event);
    }
    array_free(&set->list);
    table_free(&set->by_id);
}

char *event_bare_name(const char *name)
{
    char *bare = xstrndup(name, strcspn(name, "/"));
    char *colon = strrchr(bare, ':');

    if (colon && colon[1 + strspn(colon + 1, EVENT_MODIFIERS)] == '\0')
        *colon = '\0';
    return bare;
}

bool event_matches(const struct event *event, const char *pattern)
{
    AUTO_FREE char *bare = event_bare_name(event->name);

    return strcmp(pattern, event->name) == 0 || fnmatch(pattern, event->name, 0) == 0 ||
           fnmatch(pattern, bare, 0) == 0;
}
