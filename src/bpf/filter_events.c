#include "bpf/filter_events.h"

#include "base/text.h"
#include "bpf/load/object.h"
#include "bpf/load/sections.h"
#include "events/probe_spec.h"

static int list_events(const struct hp_object *object, string_list *events)
{
    size_t before = events->count;

    array_each (program, &object->programs) {
        if (!program_is_wanted(program) || !section_is_claimed(program->bpf))
            continue;

        AUTO_FREE char *event = section_event(bpf_program__section_name(program->bpf));
        if (*event)
            array_push(events, xstrdup(event));
        else if (bpf_program__type(program->bpf) == BPF_PROG_TYPE_PERF_EVENT)
            array_push(events, xstrdup("cpu-clock"));
    }
    if (events->count > before)
        return 0;
    return fail("no section of %s names an event; load it with hp.bpf.load", object->name);
}

bool filter_events_is_path(const char *item)
{
    return !probe_spec_prefix(item) && (ends_with(item, ".c") || ends_with(item, ".o"));
}

int filter_events_expand(struct hp_bpf *session, const char *item, string_list *events)
{
    if (!filter_events_is_path(item)) {
        array_push(events, xstrdup(item));
        return 0;
    }

    struct hp_object *object = bpf_session_load_filter(session, item);
    int result = object ? list_events(object, events) : -1;

    if (object && result)
        hp_bpf_close(session, object);
    return result;
}
