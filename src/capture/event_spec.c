#include "capture/event_spec.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "events/pmu.h"
#include "events/tracepoints.h"
#include "stream/events.h"

#define BLANKS " \t\n"

/* One event as typed: NAME[/TERMS/][[:]MODIFIERS]. */
struct parts {
    char *name;
    char *terms; /* NULL without the slashes */
    char *modifiers;
};

static bool looks_like_modifiers(const char *text)
{
    return *text && text[strspn(text, EVENT_MODIFIERS)] == '\0';
}

static int apply_modifiers(struct event_spec *spec, const char *modifiers)
{
    struct perf_event_attr *attr = &spec->attr;

    if (strpbrk(modifiers, "ukh") && !spec->chose_privilege) {
        attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = true;
        spec->chose_privilege = true;
    }
    if (strpbrk(modifiers, "GH")) {
        attr->exclude_guest = !strchr(modifiers, 'G');
        attr->exclude_host = !strchr(modifiers, 'H');
    }
    for (; *modifiers; modifiers++) {
        switch (*modifiers) {
        case 'u':
            attr->exclude_user = false;
            break;
        case 'k':
            attr->exclude_kernel = false;
            break;
        case 'h':
            attr->exclude_hv = false;
            break;
        case 'I':
            attr->exclude_idle = true;
            break;
        case 'D':
            attr->pinned = true;
            break;
        case 'e':
            attr->exclusive = true;
            break;
        case 'P':
            spec->highest_precision = true;
            break;
        case 'G':
        case 'H':
            break;
        case 'p':
            if (attr->precise_ip == 3)
                return fail("event '%s': ppp is the highest precision", spec->name);
            attr->precise_ip++;
            break;
        default:
            return fail("event '%s': unknown modifier '%c'; use u, k, h, I, G, H, p, P, D or e",
                        spec->name, *modifiers);
        }
    }
    return 0;
}

static int apply_term(struct event_spec *spec, const char *pmu, const char *term, const char *value)
{
    if (value && strcmp(term, "period") == 0)
        return sampling_parse_period(&spec->sampling, value);
    if (value && strcmp(term, "freq") == 0)
        return sampling_parse_frequency(&spec->sampling, value);
    if (value && strcmp(term, "call-graph") == 0)
        return sampling_parse_call_graph(&spec->sampling, value);
    if (value && *value && strcmp(term, "name") == 0) {
        free(spec->name);
        spec->name = xstrdup(value);
        return 0;
    }
    if (pmu)
        return pmu_apply_term(pmu, term, value, &spec->attr);
    return fail("unknown term '%s'; use period=N, freq=N, call-graph=MODE or name=NAME", term);
}

/* Appends the spec, named `name`, with the terms and modifiers of `parts`. */
static int add_spec(event_specs *specs, struct event_spec base, const char *name, const char *pmu,
                    const struct parts *parts)
{
    base.name = xstrdup(name);
    array_push(specs, base);

    struct event_spec *spec = &specs->items[specs->count - 1];
    AUTO_FREE char *terms = xstrdup(parts->terms ?: "");

    for (char *rest = terms, *value; (value = strsep(&rest, ","));) {
        const char *term = strsep(&value, "=");

        if (*term && apply_term(spec, pmu, term, value))
            return fail_within("event '%s'", name);
    }
    if (spec->sampling.period && spec->sampling.frequency)
        return fail("event '%s': give a period or a frequency, not both", name);
    return apply_modifiers(spec, parts->modifiers);
}

static int add_tracepoints(event_specs *specs, const char *typed, const struct parts *parts)
{
    const char *suffix = typed + strlen(parts->name);
    char *name = parts->name;
    const char *system = strsep(&name, ":");
    tracepoint_list found = {0};
    int result = tracepoints_find(system, name, &found);

    /* This goes on after a failure, so that `specs` owns every tracepoint. */
    array_each (tracepoint, &found) {
        AUTO_FREE char *full_name =
            xformat("%s:%s%s", (*tracepoint)->system, (*tracepoint)->name, suffix);
        struct event_spec spec = {
            .attr = {.type = PERF_TYPE_TRACEPOINT, .config = (*tracepoint)->id},
            .tracepoint = *tracepoint,
        };

        result |= add_spec(specs, spec, full_name, NULL, parts);
    }
    array_free(&found);
    return result;
}

/* `alias` is one of the PMU's named events, or NULL. */
static int add_pmu_event(event_specs *specs, const char *typed, const char *pmu, const char *alias,
                         const struct parts *parts)
{
    struct event_spec spec = {0};

    if (pmu_resolve(pmu, &spec.attr, &spec.cpus) ||
        (alias && pmu_apply_term(pmu, alias, NULL, &spec.attr))) {
        array_free(&spec.cpus);
        return fail_within("event '%s'", typed);
    }
    return add_spec(specs, spec, typed, pmu, parts);
}

static void consider(const char *name, const char *kind, void *suggestion)
{
    (void)kind;
    suggestion_consider(suggestion, name);
}

static int fail_unknown(const char *name)
{
    struct suggestion suggestion = {.typed = name};

    event_names_each(consider, &suggestion);
    return fail("unknown event '%s'%s; `hookperf list events` shows them all", name,
                suggestion.hint);
}

/* Cuts `text` up in place. */
static int split(char *text, struct parts *parts)
{
    *parts = (struct parts){.name = strsep(&text, "/"), .modifiers = ""};
    if (text) {
        parts->terms = strsep(&text, "/");
        if (!text)
            return fail("the terms of event '%s' lack their closing '/'", parts->name);
        parts->modifiers = text + (*text == ':');
        return 0;
    }

    char *colon = strrchr(parts->name, ':');
    if (!colon)
        return 0;

    /* In "sched:sched_switch" the colon is part of the name; in "cycles:u" it is not. */
    struct perf_event_attr unused;
    *colon = '\0';
    if (strchr(parts->name, ':') || looks_like_modifiers(colon + 1) ||
        event_name_resolve(parts->name, &unused))
        parts->modifiers = colon + 1;
    else
        *colon = ':';
    return 0;
}

static int parse_probe(const char *typed, event_specs *specs)
{
    struct event_spec spec = {.attr.type = PERF_TYPE_TRACEPOINT, .probe = probe_resolve(typed)};
    struct parts parts;

    if (!spec.probe)
        return -1;

    /* The function's name is left out, because its colons and slashes are not those of a suffix. */
    AUTO_FREE char *text = xformat("a:probe%s", spec.probe->spec.suffix ?: "");
    if (split(text, &parts) == 0)
        return add_spec(specs, spec, spec.probe->spec.name, NULL, &parts);
    fail("the terms of event '%s' lack their closing '/'", spec.probe->spec.name);
    probe_free(spec.probe);
    return -1;
}

static int parse_named_event(const char *typed, event_specs *specs)
{
    AUTO_FREE char *copy = xstrdup(typed);
    struct event_spec spec = {0};
    struct parts parts;

    if (split(copy, &parts))
        return -1;
    if (event_name_resolve(parts.name, &spec.attr))
        return add_spec(specs, spec, typed, NULL, &parts);
    if (strchr(parts.name, ':'))
        return add_tracepoints(specs, typed, &parts);

    AUTO_FREE char *pmu = pmu_with_event(parts.name);
    if (pmu)
        return add_pmu_event(specs, typed, pmu, parts.name, &parts);
    if (parts.terms)
        return add_pmu_event(specs, typed, parts.name, NULL, &parts);
    return fail_unknown(parts.name);
}

/* The length of the item that starts at `text`, if it is the path of a BPF file. Else zero. */
static size_t filter_length(const char *text)
{
    size_t length = *text == '{' ? 0 : strcspn(text, ",}");

    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    return length > 2 && text[length - 2] == '.' && strchr("co", text[length - 1]) ? length : 0;
}

static int parse_event(const char *typed, const struct filter_loader *loader, event_specs *specs)
{
    if (probe_spec_prefix(typed))
        return parse_probe(typed, specs);
    if (!filter_length(typed))
        return parse_named_event(typed, specs);
    if (!loader)
        return fail("%s is a BPF filter, and here it takes an event", typed);
    return loader->load(loader->context, typed, specs);
}

/* The slashes of a path do not open terms. */
static char *skip_path(char *item)
{
    item += strspn(item, BLANKS);
    return item + (probe_spec_prefix(item) ?: filter_length(item));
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

static int parse_group(char *text, const struct filter_loader *loader, event_specs *specs)
{
    char *close = strrchr(text, '}');
    size_t first = specs->count;

    if (!close || strchr(text + 1, '{') || (close[1] && close[1] != ':'))
        return fail("the group '%s' is not well formed; write it like {cycles,instructions}:u",
                    text);
    *close = '\0';
    for (char *rest = text + 1, *item; (item = next_item(&rest));) {
        if (parse_event(item, loader, specs))
            return -1;
    }
    for (size_t i = first; i < specs->count; i++) {
        struct event_spec *spec = &specs->items[i];

        if (close[1] && apply_modifiers(spec, close + 2))
            return -1;
        /* These two describe a whole group, and the kernel wants them on its leader. */
        if (i == first)
            spec->group_size = specs->count - first > 1 ? (int)(specs->count - first) : 0;
        else
            spec->attr.pinned = spec->attr.exclusive = false;
    }
    return 0;
}

int event_specs_parse(const char *text, const struct filter_loader *loader, event_specs *specs)
{
    AUTO_FREE char *copy = xstrdup(text);

    for (char *rest = copy, *item; (item = next_item(&rest));) {
        if (*item == '{' ? parse_group(item, loader, specs) : parse_event(item, loader, specs))
            return -1;
    }
    return 0;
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
        array_free(&spec->cpus);
    }
    array_free(specs);
}
