#include "run/selection.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/text.h"
#include "bpf/filter_events.h"
#include "events/names.h"

#define MOST_NAMES_LISTED 40

static bool counts(const struct event *event, const char *generic_name)
{
    struct perf_event_attr attr;

    /* On a machine with two kinds of core, the upper half of the config names the kind. */
    return event_name_resolve(generic_name, &attr) && attr.type == event->attr.type &&
           attr.config ==
               (attr.type == PERF_TYPE_RAW ? event->attr.config : (uint32_t)event->attr.config);
}

static void offer_name(const char *name, const char *kind, void *context)
{
    struct event *event = context;

    (void)kind;
    if (!*event->name && counts(event, name))
        event_rename(event, name);
}

void selection_name_events(struct event_set *events)
{
    array_each (item, &events->list) {
        struct event *event = *item;

        event_names_each(offer_name, event);
        if (*event->name)
            continue;

        AUTO_FREE char *code =
            event->attr.type == PERF_TYPE_RAW
                ? xformat("r%llx", event->attr.config)
                : xformat("pmu%u/config=0x%llx/", event->attr.type, event->attr.config);
        event_rename(event, code);
    }
}

void selection_free(struct selection *selection)
{
    table_free_values(&selection->claims);
}

static bool has_name(const struct event *event, const char *name)
{
    return strcmp(event->name, name) == 0;
}

static bool has_base(const struct event *event, const char *base)
{
    const struct tracepoint *tracepoint = event->tracepoint;
    AUTO_FREE char *real =
        tracepoint ? xformat("%s:%s", tracepoint->system, tracepoint->name) : NULL;

    return event_matches(event, base) || counts(event, base) || (real && strcmp(real, base) == 0);
}

/* The events that fit the item in the first of these ways in which any does. */
static int_list find(const struct event_set *events, const struct event_item *item)
{
    const struct {
        bool (*fits)(const struct event *event, const char *text);
        const char *text;
    } ways[] = {
        {has_name, item->chosen_name}, {has_name, item->text}, {event_was_declared_as, item->text},
        {event_matches, item->text},   {has_base, item->base},
    };
    int_list found = {0};

    for (size_t i = 0; i < COUNT_OF(ways) && !found.count; i++) {
        array_each (event, &events->list) {
            if (ways[i].text && ways[i].fits(*event, ways[i].text))
                array_push(&found, (*event)->index);
        }
    }
    return found;
}

/*
 * Calls that differ only in their options open events with one name. This tells them apart by
 * their rates, and then by the order of the calls, which is that of the events.
 */
static int fitness(const struct selection *selection, const struct event *event,
                   const struct event_request *request, const char *options)
{
    const char *claim = table_get(&selection->claims, event->index);
    uint64_t rate = event->attr.freq ? request->sampling.frequency : request->sampling.period;

    if (claim && strcmp(claim, options) == 0)
        return 4;
    return 2 * (rate && rate == event->attr.sample_period) + !claim;
}

static void keep_best_of_each_name(const struct selection *selection, int_list *found,
                                   const struct event_request *request, const char *options)
{
    struct event **events = selection->events->list.items;
    size_t kept = 0;

    array_each (index, found) {
        size_t at = 0;

        while (at < kept && !has_name(events[found->items[at]], events[*index]->name))
            at++;
        if (at == kept)
            found->items[kept++] = *index;
        else if (fitness(selection, events[*index], request, options) >
                 fitness(selection, events[found->items[at]], request, options))
            found->items[at] = *index;
    }
    found->count = kept;
}

static int fail_absent(const struct selection *selection, const char *item)
{
    AUTO_BUFFER struct buffer names = {0};

    array_each (event, &selection->events->list) {
        if ((*event)->index < MOST_NAMES_LISTED)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", (*event)->name);
        else if ((*event)->index == MOST_NAMES_LISTED)
            buffer_printf(&names, ", ...");
    }
    return fail("%s has no event '%s'; record that one too, or choose among: %s",
                selection->input_name, item, buffer_text(&names));
}

static void warn_if_only_read(const struct event *event)
{
    if ((event->attr.sample_type & PERF_SAMPLE_READ) && !event->attr.sample_period)
        log_notice("%s has no samples of its own; choose the leader of its group", event->name);
}

static int select_item(struct selection *selection, const struct event_request *request,
                       const struct event_item *item, int_list *indexes)
{
    const struct sampling *sampling = &request->sampling;
    const char *chosen = item->chosen_name;
    AUTO_FREE char *options =
        xformat("%s %s %d %u %" PRIu64 " %" PRIu64, item->text, request->filter ?: "",
                sampling->call_graph, sampling->stack_size, sampling->period, sampling->frequency);
    AUTO_ARRAY int_list found = find(selection->events, item);

    if (!found.count)
        return fail_absent(selection, item->kind == EVENT_PROBE ? item->base : item->text);
    keep_best_of_each_name(selection, &found, request, options);
    array_each (index, &found) {
        array_push(indexes, *index);
        if (item->kind == EVENT_PROBE)
            event_add_spelling(selection->events->list.items[*index], item->text);
        if (table_get(&selection->claims, *index))
            continue;
        table_put(&selection->claims, *index, xstrdup(options));
        warn_if_only_read(selection->events->list.items[*index]);
        if (chosen && found.count == 1 && selection->may_rename)
            event_rename(selection->events->list.items[*index], chosen);
    }
    return 0;
}

static bool is_recorded_name(const struct selection *selection, const char *name)
{
    array_each (event, &selection->events->list) {
        if (has_name(*event, name))
            return true;
    }
    return false;
}

int selection_add(struct selection *selection, const struct event_request *request,
                  int_list *indexes)
{
    if (strcmp(request->spec, DEFAULT_EVENTS) == 0) {
        array_each (event, &selection->events->list)
            array_push(indexes, (*event)->index);
        return 0;
    }

    AUTO_EVENT_ITEMS event_items items = {0};
    int result = filter_events_parse(selection->bpf, request, &items);

    /* perf has terms that we lack, and lets a name be anything. A recorded name always works. */
    if (result && is_recorded_name(selection, request->spec)) {
        char *name = (char *)request->spec;
        struct event_item item = {.text = name, .base = name, .chosen_name = (char *)request->name};

        return select_item(selection, request, &item, indexes);
    }
    array_each (item, &items)
        result = result ?: select_item(selection, request, item, indexes);
    if (result == 0 && request->filter)
        log_notice("only the kernel applies the filter '%s'; replay gives all that was recorded",
                   request->filter);
    return result;
}
