/* The events of a recording, and which of them a record belongs to. */
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "stream/hook_stacks.h"
#include "stream/sample_layout.h"
#include "stream/tracepoint.h"

/* The letters that may follow an event's name, as in "cycles:upp". */
#define EVENT_MODIFIERS "ukhIGHpPDeSW"

enum event_role {
    EVENT_RECORDED,
    EVENT_HOOKS_ONLY, /* added after the file's header was written */
    EVENT_TRACKING,   /* has no samples; brings the task and mapping records */
};

struct event {
    char *name;
    struct perf_event_attr attr; /* as a file gets it: without what perf 6.1 would refuse */
    struct sample_layout layout;
    /* Unless zero, samples arrive with these registers and a stack, which `attr` leaves out. */
    uint64_t unwound_registers;
    uint32_t copy_size; /* of that stack */
    bool has_given_copy_size;
    enum hp_rider_kind rider; /* which may unwind it in the kernel */
    enum event_role role;
    bool is_hidden;                      /* left out when scripts are told which events there are */
    bool is_tracking;                    /* it had that role, but a file needed an event */
    bool is_relayed, is_relayed_syscall; /* see stream/relayed.h */
    int index;
    int group_size; /* in a leader: itself and the events that follow it. Else zero */
    struct tracepoint *tracepoint; /* NULL for other events */
    string_list spellings;         /* of a probe without a kernel: how scripts have asked for it */
    ARRAY(uint64_t) ids;           /* one for each descriptor that was opened */
};

/* A zeroed set is empty. */
struct event_set {
    ARRAY(struct event *) list;
    struct table by_id;
    /* Where the id is, as in struct sample_layout. The format has it the same for all events. */
    int sample_id_offset, trailer_id_offset;
    int sample_time_offset; /* zero unless it is the same for all events */
    bool reads_counters;    /* some event's samples carry counter values */
    bool defers;            /* some event's user frames come in records of their own */
    bool unwinds;           /* some event's samples are unwound as they arrive */
    bool has_probes;        /* some event's samples go through stream/probe_samples.h */
    bool has_relays;
};

/* Whether such an event's samples have their id where those of the others do. */
bool event_set_accepts(const struct event_set *set, const struct perf_event_attr *attr);
struct event *event_set_add(struct event_set *set, const char *name,
                            const struct perf_event_attr *attr);
/* Replaces the attr of an event without samples yet. Its ids and time must stay where they are. */
void event_set_describe(struct event_set *set, struct event *event,
                        const struct perf_event_attr *attr);
/* If the event copies the stack, its samples are to get a chain in place of the copy. */
void event_set_unwind_on_arrival(struct event_set *set, struct event *event);
void event_set_add_id(struct event_set *set, struct event *event, uint64_t id);
void event_rename(struct event *event, const char *name);
/* NULL if there is none. */
struct event *event_set_first_recorded(const struct event_set *set);
void event_set_free(struct event_set *set);

/* Whether it is a probe with that spelling, which may leave out the arguments and the terms. */
bool event_was_declared_as(const struct event *event, const char *text);
void event_add_spelling(struct event *event, const char *spelling);
/* That, or whether the name, with or without its terms and modifiers, matches the glob. */
bool event_matches(const struct event *event, const char *pattern);

static inline bool event_pairs_hits(const struct event *event)
{
    return event->tracepoint && event->tracepoint->probe && event->tracepoint->probe->pairs_hits;
}

/* NULL when the record names no known event. */
static inline const struct event *event_set_owner(const struct event_set *set,
                                                  const struct record *record)
{
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    int offset = is_sample ? set->sample_id_offset : set->trailer_id_offset;

    if (set->list.count == 1 || !offset)
        return set->list.count ? set->list.items[0] : NULL;
    if (record->size < offset + sizeof(uint64_t))
        return NULL;

    uint64_t id = member_get(record, is_sample ? offset : record->size - offset, 0);
    /* Records that a recorder makes up have no id, and the layout of the first event. */
    return id ? table_get(&set->by_id, id) : set->list.items[0];
}
