#include "probe/probe.h"

#include "base/log.h"
#include "base/text.h"
#include "probe/entries.h"
#include "probe/go.h"
#include "probe/kernel.h"
#include "probe/lookup.h"
#include "probe/returns.h"
#include "probe/scopes.h"

/* What the probes of one text are made from. */
struct resolver {
    const char *text;
    enum probe_use use;
    struct probe_spec spec;
    struct probe_target *target;
    struct safety safety;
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

/* `site` is complete but for its offset and the places in its key. */
static int add_site(struct probe *probe, uint64_t address, struct probe_site site)
{
    const struct binary *binary = &probe->scopes->target->binary;
    const struct entry_point *entry = &probe->scopes->list.items[site.scope].entry;

    site.into_function = (int64_t)(address - entry->address);
    site.call.stack_pointer = (struct place){.base = ABI_STACK_REGISTER};
    if (entry->function && entry->function->is_go && go_uses_registers(binary, entry->function))
        go_add_goroutine(&site.call);
    if (binary_file_offset(binary, address, &site.offset))
        return -1;
    array_push(&probe->sites, site);
    return 0;
}

static int add_entry(struct probe *probe, const struct resolver *resolver, size_t index)
{
    struct binary *binary = &resolver->target->binary;
    const struct entry_point *entry = &probe->scopes->list.items[index].entry;
    struct probe_site site = {.role = SITE_OWN, .scope = index};

    site.has_call = entry->function ? !function_is_cold(entry->function)
                                    : binary_bounds(binary, entry->address).start == entry->address;
    site.has_call &= !probe->spec.offset;
    if (!site.has_call)
        return add_site(probe, entry->address + probe->spec.offset, site);
    if (instructions_prepare())
        return -1;

    AUTO_BODY struct body body = body_read(binary, entry->address);
    AUTO_ARRAY entry_traps traps =
        entry_traps_find(&body, resolver->use == PROBE_FOR_FILTERED_HITS);

    if (entry_traps_check(&body, &traps))
        return -1;
    if (resolver->use == PROBE_FOR_PROGRAM && (traps.items[0].role & SITE_HEADS_LOOP))
        return fail("it starts with a loop, whose turns a filter or a BPF program cannot tell from "
                    "calls; use hp.kernel, --filter or a `filter` hook");
    array_each (trap, &traps) {
        site.role = trap->role;
        site.call.stack_offset = trap->stack_offset;
        if (add_site(probe, trap->address, site))
            return -1;
    }
    return 0;
}

static int add_entries(struct probe *probe, struct resolver *resolver, const entry_points *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        if (add_entry(probe, resolver, i))
            return -1;
    }
    return 0;
}

static int add_returns(struct probe *probe, struct resolver *resolver, const entry_points *entries)
{
    AUTO_ARRAY return_points points = {0};

    if (instructions_prepare() ||
        returns_plan(&resolver->safety, entries, resolver->use != PROBE_FOR_PROGRAM, &points))
        return -1;
    /* An event needs a site, though no hit at this one is passed on. */
    if (!points.count) {
        array_push(&points, (struct return_point){entries->items[0].address, .role = SITE_ARRIVAL});
        probe->caveat = "it never returns";
    }
    array_each (point, &points) {
        struct probe_site site = {
            .role = point->role,
            .uses_trampoline = point->uses_trampoline,
            .has_call = true,
            .call.stack_offset = point->uses_trampoline ? -ABI_CALL_PUSHES : 0,
            .scope = point->function,
        };

        if (add_site(probe, point->address, site))
            return -1;
    }
    return 0;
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
        result =
            finish(resolver, probe,
                   (probe->spec.at_return ? add_returns : add_entries)(probe, resolver, entries));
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
    return add_site(probe, note->address, site);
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
    resolver->safety.binary = &resolver->target->binary;
    return resolver->spec.kind == PROBE_USDT ? resolve_static_probes(resolver)
                                             : resolve_functions(resolver);
}

int probes_resolve(const char *text, enum probe_use use, probe_list *probes)
{
    struct resolver resolver = {text, use, .target = probe_target_new(), .probes = probes};
    size_t before = probes->count;
    int result = resolve(&resolver);

    if (result || probes->count == before)
        result = fail_within("event '%s'", resolver.spec.name ?: text);
    probe_spec_free(&resolver.spec);
    safety_free(&resolver.safety);
    probe_target_release(resolver.target);
    return result;
}

bool probes_share_file(const struct probe *a, const struct probe *b)
{
    return strcmp(a->where, b->where) == 0 &&
           a->scopes->target->binary.file.inode == b->scopes->target->binary.file.inode;
}

bool probe_pairs_hits(const struct probe *probe)
{
    array_each (site, &probe->sites) {
        if (site->role & SITE_NEEDS_PAIRING)
            return true;
    }
    return false;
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
    array_each (site, &probe->sites)
        array_free(&site->fetches);
    array_free(&probe->sites);
    scopes_free(probe->scopes);
    probe_spec_free(&probe->spec);
    free(probe->text);
    free(probe->where);
    free(probe);
}
