#include "run/selection.h"

#include <string.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/text.h"
#include "bpf/filter_events.h"
#include "events/names.h"
#include "events/probe_spec.h"
#include "script/host.h"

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
    table_each (slot, &selection->claims)
        free(slot->value);
    table_free(&selection->claims);
}

/* A probe is recorded without its binary and its arguments. */
static char *recorded_form(const char *text)
{
    struct probe_spec probe;
    char *form;

    if (probe_spec_parse(&probe, text))
        form = xstrdup(text);
    else if (probe.suffix && !ends_with(probe.name, probe.suffix))
        form = xformat("%s%s", probe.name, probe.suffix);
    else
        form = xstrdup(probe.name);
    probe_spec_free(&probe);
    return form;
}

/* The items of a list, without the braces and the modifiers of its groups. */
static string_list split(const char *spec)
{
    string_list items = {0};

    for (const char *at = spec; *(at += strspn(at, "{, \t\n"));) {
        size_t prefix = probe_spec_prefix(at);
        const char *stops = prefix ? ",}" : ",} \t\n"; /* blanks part a probe's arguments */
        AUTO_FREE char *piece = xstrndup(at, strcspn(at, ",}"));
        /* The slashes of a path do not open terms. */
        const char *end = at + (filter_events_is_path(piece) ? strlen(piece) : prefix);

        for (bool in_terms = false; *end && (in_terms || !strchr(stops, *end)); end++)
            in_terms ^= *end == '/';

        AUTO_FREE char *item = xstrndup(at, end - at);
        array_push(&items, prefix ? recorded_form(item) : xstrdup(item));
        at = end + strspn(end, " \t\n");
        if (*at == '}')
            at += strcspn(at, ",");
    }
    return items;
}

/* The name that the event would have had live, if the script chose one. Else NULL. */
static char *chosen_name(const struct hp_event_request *request, const char *item)
{
    const char *term = strstr(item, "/name=") ?: strstr(item, ",name=");

    if (request->name)
        return xstrdup(request->name);
    if (!term)
        return NULL;
    term += strlen("/name=");
    return xstrndup(term, strcspn(term, ",/"));
}

static bool has_name(const struct event *event, const char *name)
{
    return strcmp(event->name, name) == 0;
}

static bool has_bare_name(const struct event *event, const char *item)
{
    const struct tracepoint *tracepoint = event->tracepoint;
    AUTO_FREE char *bare = event_bare_name(item);
    AUTO_FREE char *real =
        tracepoint ? xformat("%s:%s", tracepoint->system, tracepoint->name) : NULL;

    return event_matches(event, bare) || counts(event, bare) || (real && strcmp(real, bare) == 0);
}

static int_list find(const struct event_set *events, const char *item, const char *chosen)
{
    const struct {
        bool (*fits)(const struct event *event, const char *text);
        const char *text;
    } ways[] = {{has_name, chosen}, {has_name, item}, {event_matches, item}, {has_bare_name, item}};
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
static int affinity(const struct selection *selection, const struct event *event,
                    const struct hp_event_request *request, const char *options)
{
    const char *claim = table_get(&selection->claims, event->index);
    uint64_t rate = event->attr.freq ? request->frequency : request->period;

    if (claim && strcmp(claim, options) == 0)
        return 4;
    return 2 * (rate && rate == event->attr.sample_period) + !claim;
}

static void keep_best_of_each_name(const struct selection *selection, int_list *found,
                                   const struct hp_event_request *request, const char *options)
{
    struct event **events = selection->events->list.items;
    size_t kept = 0;

    array_each (index, found) {
        size_t at = 0;

        while (at < kept && !has_name(events[found->items[at]], events[*index]->name))
            at++;
        if (at == kept)
            found->items[kept++] = *index;
        else if (affinity(selection, events[*index], request, options) >
                 affinity(selection, events[found->items[at]], request, options))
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

static int select_item(struct selection *selection, const struct hp_event_request *request,
                       const char *item, int_list *indexes)
{
    AUTO_FREE char *chosen = chosen_name(request, item);
    AUTO_FREE char *options =
        xformat("%s %s %s %llu %llu", item, request->filter ?: "", request->call_graph ?: "",
                (unsigned long long)request->period, (unsigned long long)request->frequency);
    int_list found = find(selection->events, item, chosen);

    if (!found.count)
        return fail_absent(selection, item);
    keep_best_of_each_name(selection, &found, request, options);
    array_each (index, &found) {
        array_push(indexes, *index);
        if (table_get(&selection->claims, *index))
            continue;
        table_put(&selection->claims, *index, xstrdup(options));
        warn_if_only_read(selection->events->list.items[*index]);
        if (chosen && found.count == 1 && selection->may_rename)
            event_rename(selection->events->list.items[*index], chosen);
    }
    array_free(&found);
    return 0;
}

/* A filter in the list gives way to the events that its sections name. */
static int list_items(const struct selection *selection, const char *spec, string_list *items)
{
    string_list typed = split(spec);
    string_list events = {0};
    int result = 0;

    array_each (item, &typed)
        result = result ?: filter_events_expand(selection->bpf, *item, &events);
    array_each (event, &events) {
        string_list names = split(*event);

        array_each (name, &names)
            array_push(items, *name);
        array_free(&names);
    }
    string_list_free(&events);
    string_list_free(&typed);
    return result ?: items->count ? 0 : fail_absent(selection, spec);
}

int selection_add(struct selection *selection, const struct hp_event_request *request,
                  int_list *indexes)
{
    if (strcmp(request->spec, HP_DEFAULT_EVENTS) == 0) {
        array_each (event, &selection->events->list)
            array_push(indexes, (*event)->index);
        return 0;
    }

    string_list items = {0};
    int result = list_items(selection, request->spec, &items);

    array_each (item, &items)
        result = result ?: select_item(selection, request, *item, indexes);
    string_list_free(&items);
    if (result == 0 && request->filter)
        log_notice("only the kernel applies the filter '%s'; replay gives all that was recorded",
                   request->filter);
    return result;
}
