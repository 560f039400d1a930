#include "probe/probe.h"

#include "base/log.h"
#include "base/text.h"
#include "probe/exits.h"
#include "probe/go.h"
#include "probe/instructions.h"
#include "probe/kernel.h"
#include "probe/lookup.h"
#include "probe/returns.h"
#include "probe/scopes.h"

/* What the probes of one text are made from. */
struct resolver {
    const char *text;
    struct probe_spec spec;
    struct probe_target *target;
    probe_list *probes;
    size_t matches;
};

static struct probe *probe_new(const struct resolver *resolver, const char *provider,
                               const char *function)
{
    struct probe *probe = xzalloc(sizeof(*probe));
    const struct binary *binary = &resolver->target->binary;

    probe->text = xstrdup(resolver->text);
    probe_spec_parse(&probe->spec, probe->text);
    probe_spec_choose(&probe->spec, provider, function);
    probe->where = binary->path ? xstrdup(binary->path) : kernel_symbol_for(function);
    probe->is_in_go = binary->is_go;
    probe->scopes = scopes_new(resolver->target);
    return probe;
}

/* Takes the probe over. A glob does without a function that cannot be probed. */
static int finish(struct resolver *resolver, struct probe *probe, int result)
{
    if (result == 0 && scopes_add_fields(probe) == 0) {
        array_push(resolver->probes, probe);
        return 0;
    }
    if (resolver->matches > 1)
        log_notice("%s is left out: %s", probe->spec.name, failure_message());
    probe_free(probe);
    return resolver->matches > 1 ? 0 : -1;
}

static int count_matches(struct resolver *resolver, size_t matches)
{
    resolver->matches = matches;
    return matches <= MOST_GLOB_MATCHES
               ? 0
               : fail("it matches more than %d names; narrow the glob", MOST_GLOB_MATCHES);
}

static int resolve_in_kernel(struct resolver *resolver)
{
    const struct probe_spec *spec = &resolver->spec;
    AUTO_STRINGS string_list names = {0};

    if (kernel_find_functions(spec->function, &names) || count_matches(resolver, names.count))
        return -1;
    array_each (name, &names) {
        struct probe *probe = probe_new(resolver, NULL, *name);

        array_push(&probe->scopes->list, (struct scope){0});
        array_push(&probe->sites, (struct probe_site){.offset = spec->offset,
                                                      .role = SITE_OWN,
                                                      .uses_trampoline = spec->at_return});

        bool may_be_misspelled = names.count == 1 && (spec->arguments.count || spec->at_return) &&
                                 !scopes_read(probe, 0)->is_described;
        if (finish(resolver, probe, may_be_misspelled ? kernel_check_symbol(probe->where) : 0))
            return -1;
    }
    return 0;
}

/* `site` is complete but for its offset and its key. */
static int add_site(const struct probe *probe, site_list *sites, uint64_t address,
                    struct probe_site site)
{
    const struct binary *binary = &probe->scopes->target->binary;
    const struct entry_point *entry = &probe->scopes->list.items[site.scope].entry;

    site.into_function = (int64_t)(address - entry->address);
    site.call.stack_pointer = (struct place){.base = ABI_STACK_REGISTER};
    site.call.stack_offset = site.uses_trampoline ? -ABI_CALL_PUSHES : 0;
    if (entry->function && entry->function->is_go && go_uses_registers(binary, entry->function))
        go_add_goroutine(&site.call);
    if (binary_file_offset(binary, address, &site.offset))
        return -1;
    array_push(sites, site);
    return 0;
}

static int add_entries(struct probe *probe, const entry_points *entries)
{
    struct binary *binary = &probe->scopes->target->binary;
    uint64_t offset = probe->spec.offset;

    if (binary->is_go && instructions_prepare())
        return -1;
    for (size_t i = 0; i < entries->count; i++) {
        const struct entry_point *entry = &entries->items[i];
        uint64_t address =
            offset ? entry->address + offset : exits_true_entry(binary, entry->address);
        struct probe_site site = {
            .role = SITE_OWN,
            .has_call =
                !offset && (entry->function ? !function_is_cold(entry->function)
                                            : binary_bounds(binary, address).start == address),
            .scope = i,
        };

        if (add_site(probe, &probe->sites, address, site))
            return -1;
    }
    return 0;
}

static int add_planned(const struct probe *probe, site_list *sites, const struct return_plan *plan)
{
    array_each (point, &plan->points) {
        struct probe_site site = {
            .role = point->role,
            .uses_trampoline = point->uses_trampoline,
            .has_call = true,
            .scope = point->function,
        };

        if (add_site(probe, sites, point->address, site))
            return -1;
    }
    return 0;
}

static int add_returns(struct probe *probe, const entry_points *entries)
{
    AUTO_ARRAY struct return_plan plain = {0};
    AUTO_ARRAY struct return_plan followed = {0};

    if (returns_plan(&probe->scopes->target->binary, entries, &plain, &followed))
        return -1;
    probe->caveat = plain.caveat;
    probe->followed_caveat = followed.caveat;
    return add_planned(probe, &probe->sites, &plain)
               ?: add_planned(probe, &probe->followed, &followed);
}

static int resolve_functions(struct resolver *resolver)
{
    named_functions found = {0};
    int result = lookup_functions(&resolver->target->binary, resolver->spec.function,
                                  MOST_GLOB_MATCHES, &found)
                     ?: count_matches(resolver, found.count);

    for (size_t i = 0; i < found.count && result == 0; i++) {
        const entry_points *entries = &found.items[i].entries;
        struct probe *probe = probe_new(resolver, NULL, found.items[i].name);

        array_each (entry, entries)
            array_push(&probe->scopes->list, (struct scope){.entry = *entry});
        result = finish(resolver, probe,
                        (probe->spec.at_return ? add_returns : add_entries)(probe, entries));
    }
    named_functions_free(&found);
    return result;
}

static int add_note(struct probe *probe, const struct usdt_note *note)
{
    struct probe_site site = {.role = SITE_OWN, .scope = probe->scopes->list.count};

    array_push(&probe->scopes->list, (struct scope){.entry.address = note->address, .usdt = *note});
    if (note->semaphore &&
        binary_file_offset(&probe->scopes->target->binary, note->semaphore, &site.semaphore))
        return -1;
    if (note->semaphore && binary_maps_twice(&probe->scopes->target->binary, note->semaphore)) {
        probe->shared_semaphore = site.semaphore;
        probe->caveat = PROBE_SEMAPHORE_CAVEAT;
    }
    return add_site(probe, &probe->sites, note->address, site);
}

static int resolve_static_probes(struct resolver *resolver)
{
    AUTO_ARRAY usdt_notes notes = {0};
    size_t names = 0;

    if (usdt_find(&resolver->target->binary, resolver->spec.provider, resolver->spec.function,
                  &notes))
        return -1;
    array_each (note, &notes)
        names += note == notes.items || usdt_compare_names(note - 1, note);
    if (count_matches(resolver, names))
        return -1;
    for (const struct usdt_note *note = notes.items, *end = note + notes.count; note < end;) {
        const struct usdt_note *first = note;
        struct probe *probe = probe_new(resolver, note->provider, note->name);
        int result = 0;

        for (; note < end && usdt_compare_names(first, note) == 0; note++)
            result = result ?: add_note(probe, note);
        if (finish(resolver, probe, result))
            return -1;
    }
    return 0;
}

static int resolve(struct resolver *resolver)
{
    if (probe_spec_parse(&resolver->spec, resolver->text))
        return -1;
    if (resolver->spec.kind == PROBE_KERNEL)
        return resolve_in_kernel(resolver);
    if (binary_open(&resolver->target->binary, resolver->spec.binary))
        return -1;
    return resolver->spec.kind == PROBE_USDT ? resolve_static_probes(resolver)
                                             : resolve_functions(resolver);
}

int probes_resolve(const char *text, probe_list *probes)
{
    struct resolver resolver = {text, .target = probe_target_new(), .probes = probes};
    size_t before = probes->count;
    int result = resolve(&resolver);

    if (result || probes->count == before)
        result = fail_within("event '%s'", resolver.spec.name ?: text);
    probe_spec_free(&resolver.spec);
    probe_target_release(resolver.target);
    return result;
}

static void free_sites(site_list *sites)
{
    array_each (site, sites)
        array_free(&site->fetches);
    array_free(sites);
}

void probe_follow_tail_calls(struct probe *probe)
{
    if (!probe->followed.count)
        return;
    free_sites(&probe->sites);
    probe->sites = probe->followed;
    probe->caveat = probe->followed_caveat;
    probe->followed = (site_list){0};
}

void probe_tell_caveat(const struct probe *probe)
{
    if (probe->caveat)
        log_notice("%s: %s", probe->spec.name, probe->caveat);
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    free_sites(&probe->sites);
    free_sites(&probe->followed);
    scopes_free(probe->scopes);
    probe_spec_free(&probe->spec);
    free(probe->text);
    free(probe->where);
    free(probe);
}
