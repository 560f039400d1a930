#include "stream/events.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

static int id_offset(struct fixed_members members)
{
    return members.identifier ?: members.id;
}

bool event_set_accepts(const struct event_set *set, const struct perf_event_attr *attr)
{
    return !set->list.count || set->sample_id_offset == id_offset(sample_layout_of(attr).fixed);
}

void event_set_describe(struct event_set *set, struct event *event,
                        const struct perf_event_attr *attr)
{
    event->attr = *attr;
    set->reads_counters |= (attr->sample_type & PERF_SAMPLE_READ) != 0;
    set->defers |= (*attr_flags(&event->attr) & ATTR_DEFER_CALLCHAIN) != 0;
    *attr_flags(&event->attr) &= ATTR_DEFER_CALLCHAIN - 1;
    event->layout = sample_layout_of(attr);
}

struct event *event_set_add(struct event_set *set, const char *name,
                            const struct perf_event_attr *attr)
{
    struct event *event = xzalloc(sizeof(*event));

    event->name = xstrdup(name);
    event_set_describe(set, event, attr);
    event->index = (int)set->list.count;
    if (event->index == 0) {
        set->sample_id_offset = id_offset(event->layout.fixed);
        set->trailer_id_offset = id_offset(event->layout.trailer);
        set->sample_time_offset = event->layout.fixed.time;
    } else if (set->sample_time_offset != event->layout.fixed.time) {
        set->sample_time_offset = 0;
    }
    array_push(&set->list, event);
    return event;
}

void event_set_unwind_on_arrival(struct event_set *set, struct event *event)
{
    struct perf_event_attr *attr = &event->attr;

    if (!attr_copies_stack(attr) || !(attr->sample_type & PERF_SAMPLE_CALLCHAIN) ||
        !attr->sample_regs_user)
        return;
    set->unwinds = true;
    event->unwound_registers = attr->sample_regs_user;
    attr->sample_type &= ~SAMPLE_USER_STATE;
    attr->sample_regs_user = attr->sample_stack_user = 0;
    attr->exclude_callchain_user = false;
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
        string_list_free(&(*event)->spellings);
        array_free(&(*event)->ids);
        free((*event)->name);
        free(*event);
    }
    array_free(&set->list);
    table_free(&set->by_id);
}

/* The name without its terms and modifiers. The caller frees it. */
static char *event_bare_name(const char *name)
{
    char *bare = xstrndup(name, strcspn(name, "/"));
    char *colon = strrchr(bare, ':');

    if (colon && colon[1 + strspn(colon + 1, EVENT_MODIFIERS)] == '\0')
        *colon = '\0';
    return bare;
}

static bool spelling_starts_with(const char *spelling, const char *text)
{
    const char *rest = spelling && starts_with(spelling, text) ? spelling + strlen(text) : NULL;

    if (rest && *rest == ':' && rest[1])
        rest += 1 + strspn(rest + 1, EVENT_MODIFIERS);
    return rest && strchr(text, ':') &&
           (strchr(" \t", *rest) || (*rest == '/' && strchr(rest, '=')));
}

bool event_was_declared_as(const struct event *event, const char *text)
{
    array_each (spelling, &event->spellings) {
        if (spelling_starts_with(*spelling, text))
            return true;
    }
    return event->tracepoint && spelling_starts_with(event->tracepoint->spelling, text);
}

void event_add_spelling(struct event *event, const char *spelling)
{
    if (!event_was_declared_as(event, spelling))
        array_push(&event->spellings, xstrdup(spelling));
}

bool event_matches(const struct event *event, const char *pattern)
{
    AUTO_FREE char *bare = event_bare_name(event->name);

    return strcmp(pattern, event->name) == 0 || fnmatch(pattern, event->name, 0) == 0 ||
           fnmatch(pattern, bare, 0) == 0 || event_was_declared_as(event, pattern);
}
