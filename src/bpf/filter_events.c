#include "bpf/filter_events.h"

#include "bpf/load/object.h"
#include "bpf/load/sections.h"

static int add_events_of(const struct hp_object *object, const char *name, event_items *items)
{
    size_t before = items->count;

    array_each (program, &object->programs) {
        if (!program_is_wanted(program) || !section_is_claimed(program->bpf))
            continue;

        AUTO_FREE char *event = section_event(bpf_program__section_name(program->bpf));
        struct event_request request = {.spec = *event ? event : "cpu-clock", .name = name};

        if ((*event || bpf_program__type(program->bpf) == BPF_PROG_TYPE_PERF_EVENT) &&
            event_items_parse(&request, items))
            return -1;
    }
    if (items->count > before)
        return 0;
    return fail("no section of %s names an event; load it with hp.bpf.load", object->name);
}

int filter_events_parse(struct hp_bpf *session, const struct event_request *request,
                        event_items *items)
{
    AUTO_EVENT_ITEMS event_items typed = {0};

    if (event_items_parse(request, &typed))
        return -1;
    array_each (item, &typed) {
        if (item->kind != EVENT_FILTER) {
            array_push(items, *item);
            *item = (struct event_item){0};
            continue;
        }

        struct hp_object *object = bpf_session_load_filter(session, item->text);
        if (!object)
            return -1;
        if (add_events_of(object, request->name, items)) {
            hp_bpf_close(session, object);
            return -1;
        }
    }
    return 0;
}
