/* The events of a recording, and which of them a record belongs to. */
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "stream/records.h"
#include "stream/tracepoint.h"

/* The letters that may follow an event's name, as in "cycles:upp". */
#define EVENT_MODIFIERS "ukhIGHpPDeSW"

enum event_role {
    EVENT_RECORDED,
    EVENT_HOOKS_ONLY, /* added after the file's header was written */
    EVENT_TRACKING,   /* has no samples; brings the task and mapping records */
};

/* Where every sample of an event has these, from the record's start. Zero for one that it lacks. */
struct fixed_members {
    uint8_t ip, tid, time, addr, cpu, period;
    uint8_t size; /* where the members of varying size begin */
};

struct event {
    char *name;
    struct perf_event_attr attr; /* as a file gets it: without what perf 6.1 would refuse */
    struct fixed_members fixed;
    enum event_role role;
    int index;
    int group_size; /* in a leader: itself and the events that follow it. Else zero */
    struct tracepoint *tracepoint; /* NULL for other events */
    ARRAY(uint64_t) ids;           /* one for each descriptor that was opened */
};

/* A zeroed set is empty. */
struct event_set {
    ARRAY(struct event *) list;
    struct table by_id;
    /* Where the id is, in 64-bit words: after a sample's header, and before another's end. */
    int sample_id_word, trailer_id_word;
    int sample_time_word; /* negative unless it is the same for all events */
    bool reads_counters;  /* some event's samples carry counter values */
    bool defers;          /* some event's user frames come in records of their own */
};

/* Whether such an event's samples have their id where those of the others do. */
bool event_set_accepts(const struct event_set *set, const struct perf_event_attr *attr);
struct event *event_set_add(struct event_set *set, const char *name,
                            const struct perf_event_attr *attr);
/* Replaces the attr of an event without samples yet. Its ids and time must stay where they are. */
void event_set_describe(struct event_set *set, struct event *event,
                        const struct perf_event_attr *attr);
void event_set_add_id(struct event_set *set, struct event *event, uint64_t id);
void event_rename(struct event *event, const char *name);
/* NULL if there is none. */
struct event *event_set_first_recorded(const struct event_set *set);
void event_set_free(struct event_set *set);

/* The name without its terms and modifiers. The caller frees it. */
char *event_bare_name(const char *name);
/* Whether the name, with or without its terms and modifiers, matches the glob. */
bool event_matches(const struct event *event, const char *pattern);

/* NULL when the record names no known event. */
static inline const struct event *event_set_owner(const struct event_set *set,
                                                  const struct record *record)
{
    const loose_u64 *words = (const loose_u64 *)(record + 1);
    int count = (int)((record->size - sizeof(*record)) / sizeof(*words));
    bool is_sample = record->type == PERF_RECORD_SAMPLE;

    if (set->list.count == 1 || (is_sample ? set->sample_id_word : set->trailer_id_word) < 0)
        return set->list.count ? set->list.items[0] : NULL;

    int at = is_sample ? set->sample_id_word : count - set->trailer_id_word;
    if (at < 0 || at >= count || !set->list.count)
        return NULL;
    /* Records that a recorder makes up have no id, and the layout of the first event. */
    return words[at] ? table_get(&set->by_id, words[at]) : set->list.items[0];
}
