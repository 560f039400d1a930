#include "events/syntax.h"

#include <ctype.h>

#include "base/text.h"
#include "events/bpftrace.h"
#include "events/names.h"
#include "stream/events.h"

#define BLANKS " \t\n"

int event_fail_unknown(const char *name)
{
    struct suggestion suggestion = {.typed = name};

    event_names_each(event_name_suggest, &suggestion);
    return fail("unknown event '%s'%s; `hookperf list events` shows them all", name,
                suggestion.hint);
}

const char *event_item_name(const struct event_item *item)
{
    return item->chosen_name ?: item->kind == EVENT_PROBE ? item->base : item->text;
}

static int add_modifiers(struct event_item *item, const char *letters)
{
    char unknown = letters[strspn(letters, EVENT_MODIFIERS)];
    int precision = 0;

    if (unknown)
        return fail("event '%s': unknown modifier '%c'; use u, k, h, I, G, H, p, P, D or e",
                    event_item_name(item), unknown);
    buffer_printf(&item->modifiers, "%s", letters);
    for (const char *letter = buffer_text(&item->modifiers); *letter; letter++)
        precision += *letter == 'p';
    return precision > 3 ? fail("event '%s': ppp is the highest precision", event_item_name(item))
                         : 0;
}

static int add_term(struct event_item *item, const char *term)
{
    const char *value = strchrnul(term, '=') + (strchr(term, '=') != NULL);

    if (starts_with(term, "period="))
        return sampling_parse_period(&item->sampling, value);
    if (starts_with(term, "freq="))
        return sampling_parse_frequency(&item->sampling, value);
    if (starts_with(term, "call-graph="))
        return sampling_parse_call_graph(&item->sampling, value);
    if (starts_with(term, "name=") && *value) {
        free(item->chosen_name);
        item->chosen_name = xstrdup(value);
    } else if (item->kind == EVENT_OF_PMU) {
        array_push(&item->pmu_terms, xstrdup(term));
    } else {
        return fail("unknown term '%.*s'; use period=N, freq=N, call-graph=MODE or name=NAME",
                    (int)strcspn(term, "="), term);
    }
    return 0;
}

/* What follows an event's base: [/TERMS/][[:]MODIFIERS]. */
static int parse_suffix(struct event_item *item, const char *suffix)
{
    const char *close = *suffix == '/' ? strchr(suffix + 1, '/') : NULL;
    const char *shown = event_item_name(item);
    AUTO_FREE char *terms = close ? xstrndup(suffix + 1, close - suffix - 1) : NULL;

    if (*suffix == '/' && !close)
        return fail("the terms of event '%s' lack their closing '/'", item->base);
    item->has_terms = close;
    for (char *rest = terms, *term; (term = strsep(&rest, ","));) {
        if (*term && add_term(item, term))
            return fail_within("event '%s'", shown);
    }
    if (item->sampling.period && item->sampling.frequency)
        return fail("event '%s': give a period or a frequency, not both", shown);
    suffix = close ? close + 1 : suffix;
    return add_modifiers(item, suffix + (*suffix == ':'));
}

static int parse_probe(struct event_item *item)
{
    struct probe_spec probe;
    int result = probe_spec_parse(&probe, item->text);

    item->kind = EVENT_PROBE;
    item->base = xstrdup(probe.name ?: item->text);
    result =
        result ? fail_within("event '%s'", item->base) : parse_suffix(item, probe.suffix ?: "");
    probe_spec_free(&probe);
    return result;
}

static int parse_watchpoint(struct event_item *item)
{
    const char *suffix = watchpoint_parse(item->text, &item->watchpoint);

    item->kind = EVENT_WATCHPOINT;
    item->base = xstrndup(item->text, watchpoint_place_length(item->text));
    return suffix ? parse_suffix(item, suffix) : fail_within("event '%s'", item->text);
}

static bool is_generic(const char *name)
{
    return event_name_resolve(name, &(struct perf_event_attr){0});
}

static int parse_named_event(struct event_item *item)
{
    char *base = item->base = xstrndup(item->text, strcspn(item->text, "/"));
    char *colon = strchr(item->text, '/') ? NULL : strrchr(base, ':');

    /* In "sched:sched_switch" the colon is part of the name; in "cycles:u" it is not. */
    if (colon) {
        bool are_modifiers = colon[1] && !colon[1 + strspn(colon + 1, EVENT_MODIFIERS)];

        *colon = '\0';
        if (!are_modifiers && !strchr(base, ':') && !is_generic(base))
            *colon = ':';
    }
    if (!*base || strpbrk(base, BLANKS "{}"))
        return event_fail_unknown(base);
    item->kind = is_generic(base)    ? EVENT_GENERIC
                 : strchr(base, ':') ? EVENT_TRACEPOINT
                                     : EVENT_OF_PMU;
    return parse_suffix(item, item->text + strlen(base));
}

/* The length of the item that starts at `text`, if it is the path of a BPF file. Else zero. */
static size_t filter_length(const char *text)
{
    size_t length = *text == '{' ? 0 : strcspn(text, ",}");

    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    return length > 2 && text[length - 2] == '.' && strchr("co", text[length - 1]) ? length : 0;
}

static int parse_item(const char *text, event_items *items)
{
    array_push(items, (struct event_item){.text = xstrdup(text)});

    struct event_item *item = &items->items[items->count - 1];
    if (probe_spec_prefix(text))
        return parse_probe(item);
    if (watchpoint_place_length(text))
        return parse_watchpoint(item);
    if (!filter_length(text)) {
        int result = parse_named_event(item);
        /* A user's own tracepoints may have a system such as "k". Only tracefs can tell. */
        bool may_exist = result == 0 && item->kind == EVENT_TRACEPOINT && strcspn(text, ":") <= 2;

        return may_exist ? 0 : bpftrace_refuse_spelling(text) ?: result;
    }
    item->kind = EVENT_FILTER;
    item->base = xstrdup(text);
    return 0;
}

/* The slashes of a path, and that of a watchpoint's length, do not open terms. */
static char *skip_path(char *item)
{
    item += strspn(item, BLANKS);
    return item + (probe_spec_prefix(item) ?: watchpoint_place_length(item) ?: filter_length(item));
}

/* Cuts off the next item of a comma-separated list, without the blanks around it. */
static char *next_item(char **rest)
{
    char *item = *rest;
    bool in_terms = false;
    int depth = 0;

    if (!item)
        return NULL;

    char *end = skip_path(item);
    while (*end && (*end != ',' || in_terms || depth > 0)) {
        in_terms ^= *end == '/';
        depth += (*end == '{') - (*end == '}');
        end = !in_terms && strchr("{,", *end) ? skip_path(end + 1) : end + 1;
    }
    *rest = *end ? end + 1 : NULL;
    while (end > item && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return item + strspn(item, BLANKS);
}

/* The name of a probed function may have braces of its own. */
static bool has_inner_group(char *members)
{
    for (char *at = skip_path(members); *at; at = *at == ',' ? skip_path(at + 1) : at + 1) {
        if (*at == '{')
            return true;
    }
    return false;
}

static int parse_group(char *text, event_items *items)
{
    char *close = strrchr(text, '}');
    int group = (int)items->count + 1;

    if (!close || has_inner_group(text + 1) || (close[1] && close[1] != ':'))
        return fail("the group '%s' is not well formed; write it like {cycles,instructions}:u",
                    text);
    *close = '\0';
    for (char *rest = text + 1, *member; (member = next_item(&rest));) {
        if (parse_item(member, items) ||
            add_modifiers(&items->items[items->count - 1], close[1] ? close + 2 : ""))
            return -1;
        items->items[items->count - 1].group = group;
    }
    return 0;
}

int event_request_check_count(const struct event_request *request, size_t events)
{
    if (request->name && events > 1)
        return fail("'%s' is %zu events, which cannot share the name '%s'", request->spec, events,
                    request->name);
    return 0;
}

int event_items_parse(const struct event_request *request, event_items *items)
{
    AUTO_FREE char *copy = xstrdup(request->spec);
    size_t first = items->count;

    for (char *rest = copy, *text; (text = next_item(&rest));) {
        if (*text == '{' ? parse_group(text, items) : parse_item(text, items))
            return -1;
    }
    for (struct event_item *item = items->items + first; item < items->items + items->count;
         item++) {
        if (request->filter && (item->kind == EVENT_GENERIC || item->kind == EVENT_OF_PMU ||
                                item->kind == EVENT_WATCHPOINT))
            return fail("a filter is for tracepoints, and %s is none; use a Lua filter hook",
                        event_item_name(item));
        if (request->name) {
            free(item->chosen_name);
            item->chosen_name = xstrdup(request->name);
        }
    }
    return event_request_check_count(request, items->count - first);
}

void event_items_free(event_items *items)
{
    array_each (item, items) {
        free(item->text);
        free(item->base);
        free(item->chosen_name);
        string_list_free(&item->pmu_terms);
        buffer_free(&item->modifiers);
    }
    array_free(items);
}
