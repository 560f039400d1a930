#include "probe/resolve.h"

#include "base/log.h"
#include "base/text.h"
#include "elf/section.h"
#include "probe/inlined.h"
#include "probe/kernel.h"
#include "probe/lookup.h"
#include "probe/search.h"
#include "probe/target_files.h"
#include "probe/traps.h"

/* One of the names that the text stands for. */
struct match {
    struct probe *probe;
    string_list refusals; /* why a file that has it is left out */
    ARRAY(struct target_file *) files;
};

struct resolver {
    const char *text;
    enum probe_use use;
    const struct probe_search *search;
    struct probe_spec spec;
    ARRAY(struct match) matches;
    char *absence; /* why the first file that should have it has not */
};

static struct match *match_named(struct resolver *resolver, const char *provider,
                                 const char *function)
{
    array_each (match, &resolver->matches) {
        const struct probe_spec *known = &match->probe->spec;

        if (strcmp(known->function, function) == 0 &&
            strcmp(known->provider ?: "", provider ?: "") == 0)
            return match;
    }

    struct probe *probe = xzalloc(sizeof(*probe));

    probe->text = xstrdup(resolver->text);
    probe_spec_parse(&probe->spec, probe->text);
    probe_spec_choose(&probe->spec, provider, function);
    probe->use = resolver->use;
    probe->files_seen = target_files_count(resolver->search->files);
    probe->scopes = xzalloc(sizeof(*probe->scopes));
    array_push(&resolver->matches, (struct match){.probe = probe});
    return &resolver->matches.items[resolver->matches.count - 1];
}

static int check_count(size_t matches)
{
    return matches <= MOST_GLOB_MATCHES
               ? 0
               : fail("it matches more than %d names; narrow the glob", MOST_GLOB_MATCHES);
}

static int resolve_in_kernel(struct resolver *resolver)
{
    const struct probe_spec *spec = &resolver->spec;
    AUTO_STRINGS string_list names = {0};

    if (kernel_find_functions(spec->function, &names) || check_count(names.count))
        return -1;

    struct probe_target *target = probe_target_new();
    int result = 0;
    array_each (name, &names) {
        struct probe *probe = match_named(resolver, NULL, *name)->probe;

        probe->symbol = kernel_symbol_for(*name);
        probe->is_by_glob = names.count > 1;
        scopes_add(probe->scopes, (struct scope){.target = target});
        array_push(&probe->sites, (struct probe_site){.offset = spec->offset,
                                                      .role = SITE_OWN,
                                                      .uses_trampoline = spec->at_return});
        /* It may be misspelled. */
        if (names.count == 1 && (spec->arguments.count || spec->at_return) &&
            !scopes_read(probe, 0)->is_described)
            result = kernel_check_symbol(probe->symbol);
    }
    probe_target_release(target);
    return result;
}

/* A program is attached to one kernel event, and sites with a trampoline need their own. */
static int check_trampolines(const struct probe *probe, enum probe_use use)
{
    array_each (site, &probe->sites) {
        if (use == PROBE_FOR_PROGRAM &&
            site->uses_trampoline != probe->sites.items[0].uses_trampoline)
            return fail("it returns in another way than in the first file; give it a program of "
                        "its own, by its path");
    }
    return 0;
}

/* Keeps all that a file has added to the probe, or nothing. `before` is a copy from before that. */
static void settle_file(const struct resolver *resolver, struct match *match,
                        const struct probe *before, struct target_file *file, int result)
{
    struct probe *probe = match->probe;
    size_t sites = before->sites.count, scopes = 0;

    if (result == 0 && check_trampolines(probe, resolver->use) == 0) {
        array_push(&match->files, file);
        return;
    }
    array_push(&match->refusals, xformat("%s: %s", file->shown, failure_message()));
    for (size_t i = 0; i < sites; i++)
        scopes = MAX(scopes, probe->sites.items[i].scope + 1);
    scopes_truncate(probe->scopes, scopes);
    probe->sites.count = sites;
    while (probe->caveats.count > before->caveats.count)
        free(probe->caveats.items[--probe->caveats.count]);
    probe->shared_semaphore = before->shared_semaphore;
}

static void add_function(struct resolver *resolver, struct trapper *trapper,
                         struct target_file *file, struct named_function *function)
{
    const struct probe_spec *spec = &resolver->spec;
    AUTO_ARRAY inlined_calls inlined = spec->offset || starts_with(spec->function, "0x")
                                           ? (inlined_calls){0}
                                           : inlined_find(&trapper->target->binary, function);

    if (!function->entries.count && !inlined.count)
        return;

    struct match *match = match_named(resolver, NULL, function->name);
    struct probe before = *match->probe;

    settle_file(resolver, match, &before, file,
                traps_add_function(match->probe, trapper, function, &inlined));
}

/* These two fail if the file should have something of that name, and has not. */
static int add_functions(struct resolver *resolver, struct trapper *trapper,
                         const struct named_file *named)
{
    const struct binary *binary = &trapper->target->binary;
    char *typed = resolver->spec.function;
    bool is_needed = named->fit == NAME_FITS && !resolver->search->is_optional;
    size_t before = resolver->matches.count;
    named_functions found = {0};

    lookup_functions(binary, typed, MOST_GLOB_MATCHES, &found);
    array_each (function, &found) {
        if (found.count > MOST_GLOB_MATCHES)
            match_named(resolver, NULL, function->name); /* only to be counted */
        else
            add_function(resolver, trapper, named->file, function);
    }
    /* It may be inlined everywhere. A glob is not worth the debug files of all libraries. */
    if (!found.count && (is_needed || (!resolver->search->is_optional &&
                                       section_exists(&binary->file, ".debug_info"))))
        add_function(resolver, trapper, named->file, &(struct named_function){.name = typed});

    bool is_missing = !found.count && resolver->matches.count == before;
    named_functions_free(&found);
    return is_missing && is_needed ? lookup_fail(binary, typed) : 0;
}

static int add_notes(struct resolver *resolver, struct trapper *trapper,
                     const struct named_file *named)
{
    AUTO_ARRAY usdt_notes notes = {0};

    if (usdt_find(&trapper->target->binary, resolver->spec.provider, resolver->spec.function,
                  &notes))
        return -1;
    for (const struct usdt_note *note = notes.items, *end = note + notes.count; note < end;) {
        const struct usdt_note *first = note;
        struct match *match = match_named(resolver, note->provider, note->name);
        struct probe before = *match->probe;
        int result = 0;

        for (; note < end && usdt_compare_names(first, note) == 0; note++)
            result = result ?: traps_add_note(match->probe, trapper, note);
        settle_file(resolver, match, &before, named->file, result);
    }
    return 0;
}

static void add_file(struct resolver *resolver, const struct named_file *named)
{
    struct trapper trapper = {target_file_open(named->file), .use = resolver->use};
    int result = trapper.target ? 0 : -1;

    if (trapper.target) {
        trapper.safety.binary = &trapper.target->binary;
        trapper.safety.files = resolver->search->files;
        result = (resolver->spec.kind == PROBE_USDT ? add_notes : add_functions)(resolver, &trapper,
                                                                                 named);
    }
    if (result && named->fit == NAME_FITS && !resolver->absence)
        resolver->absence = xstrdup(failure_message());
    safety_free(&trapper.safety);
}

/* For a name that stands for no file that has it. */
static int wait_or_fail(const struct resolver *resolver)
{
    const struct probe_search *search = resolver->search;
    const char *name = resolver->spec.binary;

    if (search->is_optional || (search->is_for_new_files && !resolver->absence))
        return 0;
    if (resolver->absence)
        return fail("%s", resolver->absence);
    if (search->may_wait && (name_is_glob(name) || name_is_of_library(name))) {
        log_notice("%s is in no file of the target so far; it waits for one that is named %s",
                   resolver->spec.name, name);
        target_files_expect(search->files, name, resolver->spec.name, NULL);
        return 0;
    }
    if (name_is_glob(name))
        return fail("no file of the target that is named %s has it; give the file's path", name);

    struct binary binary;
    binary_open(&binary, name); /* which says what is wrong with it */
    binary_close(&binary);
    return -1;
}

static int resolve_in_files(struct resolver *resolver)
{
    const struct probe_search *search = resolver->search;
    const char *name = resolver->spec.binary;

    probe_search_prepare(search, resolver->text);

    AUTO_ARRAY named_files files = target_files_named(search->files, name, search->first_file);
    array_each (file, &files) {
        /* An address means something in one file only. */
        if (file->fit == NAME_FITS || !starts_with(resolver->spec.function, "0x"))
            add_file(resolver, file);
        if (check_count(resolver->matches.count))
            return -1;
    }
    return resolver->matches.count ? 0 : wait_or_fail(resolver);
}

/* The sites without a trampoline give the event its format. */
static void put_plain_site_first(site_list *sites)
{
    array_each (site, sites) {
        if (!site->uses_trampoline && sites->items[0].uses_trampoline) {
            struct probe_site first = sites->items[0];

            sites->items[0] = *site;
            *site = first;
        }
    }
}

static int complete(const struct resolver *resolver, struct match *match)
{
    const struct probe_search *search = resolver->search;
    struct probe *probe = match->probe;

    if (!probe->sites.count)
        return fail("%s", match->refusals.items[0]);
    put_plain_site_first(&probe->sites);
    if (scopes_add_fields(probe))
        return -1;
    array_each (refusal, &match->refusals)
        log_line(search->is_optional ? LOG_DETAIL : LOG_NOTICE, "%s is left out in %s",
                 probe->spec.name, *refusal);
    array_each (file, &match->files) {
        log_detail("%s is in %s", probe->spec.name, (*file)->shown);
        (*file)->is_probed = true;
        if (!search->is_optional && !search->is_for_everyone)
            target_files_expect(search->files, resolver->spec.binary, resolver->spec.name, *file);
    }
    return 0;
}

/* A glob does without a function that cannot be probed. */
static int hand_over(struct resolver *resolver, probe_list *probes)
{
    bool is_optional = resolver->search->is_optional, has_any = !resolver->matches.count;

    array_each (match, &resolver->matches) {
        if (complete(resolver, match) == 0) {
            array_push(probes, match->probe);
            match->probe = NULL;
            has_any = true;
        } else if (resolver->matches.count > 1 || is_optional) {
            log_line(is_optional ? LOG_DETAIL : LOG_NOTICE, "%s is left out: %s",
                     match->probe->spec.name, failure_message());
        }
    }
    return has_any || is_optional ? 0 : -1;
}

static int resolve(struct resolver *resolver, probe_list *probes)
{
    if (probe_spec_parse(&resolver->spec, resolver->text))
        return -1;
    if (resolver->spec.kind != PROBE_KERNEL)
        return resolve_in_files(resolver) ?: hand_over(resolver, probes);
    if (resolver->search->is_for_new_files)
        return 0;
    if (resolve_in_kernel(resolver))
        return resolver->search->is_optional ? 0 : -1;
    return hand_over(resolver, probes);
}

void probe_search_prepare(const struct probe_search *search, const char *text)
{
    struct probe_spec spec;

    if (probe_spec_parse(&spec, text) == 0 && spec.binary && search->files &&
        !search->is_for_new_files)
        target_files_prepare(search->files, spec.binary);
    probe_spec_free(&spec);
}

int probes_resolve(const char *text, enum probe_use use, const struct probe_search *search,
                   probe_list *probes)
{
    struct target_files *none = target_files_new((struct files_source){0});
    struct probe_search whole = *search;
    struct resolver resolver = {text, use, .search = &whole};

    whole.files = search->files ?: none;

    int result = resolve(&resolver, probes);
    if (result)
        fail_within("event '%s'", resolver.spec.name ?: text);
    array_each (match, &resolver.matches) {
        probe_free(match->probe);
        string_list_free(&match->refusals);
        array_free(&match->files);
    }
    array_free(&resolver.matches);
    free(resolver.absence);
    probe_spec_free(&resolver.spec);
    target_files_free(none);
    return result;
}

struct probe *probe_resolve_anew(const char *text, const char *name, enum probe_use use,
                                 struct probe_search search, size_t *seen)
{
    AUTO_PROBES probe_list probes = {0};
    struct probe *found = NULL;

    search.is_for_new_files = true;
    search.first_file = *seen;
    *seen = target_files_count(search.files);
    if (search.first_file < *seen && probes_resolve(text, use, &search, &probes))
        log_notice("a new file is left out: %s", failure_message());
    array_each (probe, &probes) {
        if (strcmp((*probe)->spec.name, name) == 0)
            found = *probe, *probe = NULL;
    }
    return found;
}
