#include "capture/event_spec.h"

#include "events/tracepoints.h"

static int apply_modifiers(struct event_spec *spec, const char *letters)
{
    struct perf_event_attr *attr = &spec->attr;

    /* Only a file from perf has these. */
    if (strpbrk(letters, "SW"))
        return fail("event '%s': hookperf cannot record with the modifier '%c'; use perf record, "
                    "and replay its file",
                    spec->name, *strpbrk(letters, "SW"));
    if (strpbrk(letters, "ukh")) {
        attr->exclude_user = !strchr(letters, 'u');
        attr->exclude_kernel = !strchr(letters, 'k');
        attr->exclude_hv = !strchr(letters, 'h');
        spec->chose_privilege = true;
    }
    if (strpbrk(letters, "GH")) {
        attr->exclude_guest = !strchr(letters, 'G');
        attr->exclude_host = !strchr(letters, 'H');
        spec->chose_guests = true;
    }
    for (; *letters; letters++) {
        attr->exclude_idle |= *letters == 'I';
        attr->pinned |= *letters == 'D';
        attr->exclusive |= *letters == 'e';
        attr->precise_ip += *letters == 'p';
        spec->highest_precision |= *letters == 'P';
    }
    return 0;
}

static struct event_spec *add_spec(event_specs *specs, const struct event_item *item,
                                   const char *name)
{
    array_push(specs, (struct event_spec){.name = xstrdup(name), .sampling = item->sampling});
    return &specs->items[specs->count - 1];
}

static int add_tracepoints(event_specs *specs, const struct event_item *item)
{
    AUTO_ARRAY tracepoint_list found = {0};
    int result = tracepoints_find_named(item->base, &found);

    /* This goes on after a failure, so that `specs` owns every tracepoint. */
    array_each (tracepoint, &found) {
        AUTO_FREE char *name = xformat("%s:%s%s", (*tracepoint)->system, (*tracepoint)->name,
                                       item->text + strlen(item->base));
        struct event_spec *spec = add_spec(specs, item, item->chosen_name ?: name);

        spec->attr.type = PERF_TYPE_TRACEPOINT;
        spec->attr.config = (*tracepoint)->id;
        spec->tracepoint = *tracepoint;
    }
    return result;
}

static int add_probes(event_specs *specs, const struct event_item *item, enum probe_use use,
                      const struct probe_search *search)
{
    AUTO_ARRAY probe_list found = {0};
    int result = probes_resolve(item->text, use, search, &found);

    array_each (probe, &found) {
        struct event_spec *spec = add_spec(specs, item, item->chosen_name ?: (*probe)->spec.name);

        spec->attr.type = PERF_TYPE_TRACEPOINT;
        spec->probe = *probe;
    }
    return result;
}

/* A tracepoint is often typed without its system. */
static int fail_unknown(const char *name)
{
    AUTO_ARRAY tracepoint_list found = {0};

    if (tracepoints_find("*", name, &found))
        event_fail_unknown(name);
    else
        fail("unknown event '%s' (did you mean '%s:%s'?); a tracepoint's name has two parts", name,
             found.items[0]->system, name);
    array_each (tracepoint, &found)
        tracepoint_free(*tracepoint);
    return -1;
}

static int resolve_pmu_event(struct event_spec *spec, const struct event_item *item)
{
    if (pmu_encode_event(item->base, &item->pmu_terms, &spec->encodings))
        return fail_within("event '%s'", item->text);
    spec->is_for_every_core = spec->encodings.count && spec->encodings.items[0].is_core;
    if (!spec->encodings.count && !item->has_terms)
        return fail_unknown(item->base);
    if (!spec->encodings.count && pmu_encode_terms(item->base, &item->pmu_terms, &spec->encodings))
        return fail_within("event '%s'", item->text);
    encoding_apply(&spec->encodings.items[0].attr, &spec->attr);
    return 0;
}

static void resolve_watchpoint(struct event_spec *spec, const struct watchpoint *watchpoint)
{
    spec->attr.type = PERF_TYPE_BREAKPOINT;
    spec->attr.bp_type = watchpoint->access;
    spec->attr.bp_addr = watchpoint->address;
    spec->attr.bp_len = watchpoint->length;
}

static int add_item(event_specs *specs, const struct event_item *item, enum probe_use use,
                    const struct probe_search *search, const struct filter_loader *loader)
{
    if (item->kind == EVENT_PROBE)
        return add_probes(specs, item, use, search);
    if (search->is_for_new_files)
        return 0;
    if (item->kind == EVENT_TRACEPOINT)
        return add_tracepoints(specs, item);
    if (item->kind == EVENT_FILTER)
        return loader ? loader->load(loader->context, item->text, specs)
                      : fail("%s is a BPF filter, and here it takes an event", item->text);

    struct event_spec *spec = add_spec(specs, item, event_item_name(item));
    if (item->kind == EVENT_WATCHPOINT) {
        resolve_watchpoint(spec, &item->watchpoint);
        return 0;
    }
    if (item->kind == EVENT_GENERIC && event_name_resolve(item->base, &spec->attr) &&
        spec->attr.type == PERF_TYPE_SOFTWARE)
        return 0;
    return resolve_pmu_event(spec, item);
}

int event_specs_resolve(const struct event_request *request, const struct probe_search *search,
                        const struct filter_loader *loader, event_specs *specs)
{
    AUTO_EVENT_ITEMS event_items items = {0};
    enum probe_use use = request->is_for_program || request->programs ? PROBE_FOR_PROGRAM
                         : request->filter                            ? PROBE_FOR_FILTERED_HITS
                                                                      : PROBE_FOR_ALL_HITS;
    size_t leader = 0;

    if (event_items_parse(request, &items))
        return -1;
    array_each (item, &items) {
        if (item->kind == EVENT_PROBE)
            probe_search_prepare(search, item->text);
    }
    array_each (item, &items) {
        size_t first = specs->count;

        if (item == items.items || item->group != item[-1].group)
            leader = first;
        if (add_item(specs, item, use, search, loader))
            return -1;
        for (size_t i = first; i < specs->count; i++) {
            if (apply_modifiers(&specs->items[i], buffer_text(&item->modifiers)))
                return -1;
            if (!item->group || i == leader)
                continue;
            specs->items[leader].group_size = (int)(i - leader + 1);
            /* These two describe a whole group, and the kernel wants them on its leader. */
            specs->items[i].attr.pinned = specs->items[i].attr.exclusive = false;
        }
    }
    return event_request_check_count(request, specs->count);
}

int event_spec_realize(struct event_spec *spec)
{
    if (!spec->probe)
        return 0;
    spec->probe_event = probe_event_add(spec->probe, &spec->tracepoint);
    if (!spec->probe_event)
        return -1;
    spec->attr.config = spec->tracepoint->id;
    return 0;
}

void event_specs_free(event_specs *specs)
{
    array_each (spec, specs) {
        free(spec->name);
        tracepoint_free(spec->tracepoint);
        probe_event_remove(spec->probe_event);
        probe_free(spec->probe);
        encodings_free(&spec->encodings);
    }
    array_free(specs);
}
