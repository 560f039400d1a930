/* From the spec of a kernel hook to the places that each need a program. */
#include "bpf/kernel/sites.h"

#include "base/own_code.h"
#include "base/text.h"
#include "bpf/kernel/chains.h"
#include "bpf/kernel/machine.h"
#include "probe/target_files.h"

static struct site *add_site(struct sites *sites, struct event_spec *event, enum hp_site_kind kind,
                             int roles)
{
    const struct tracepoint *tracepoint = event->tracepoint;

    array_push(&sites->descriptions, (struct hp_site){
                                         .name = event->name,
                                         .kind = kind,
                                         .event = (int32_t)(event - sites->events.items),
                                         .roles = roles,
                                         .fields = tracepoint ? tracepoint->fields.items : NULL,
                                         .field_count = tracepoint ? tracepoint->fields.count : 0,
                                     });
    array_push(&sites->list, (struct site){.event = event});
    return &sites->list.items[sites->list.count - 1];
}

/* Notes, inlined calls and variants are scopes of their own, but many have their arguments alike.
 */
static bool have_same_variables(const struct probe *probe, const struct probe_site *a,
                                const struct probe_site *b)
{
    bool may_be_alike = probe->spec.kind == PROBE_USDT || (a->is_inlined && b->is_inlined) ||
                        (probe_site_is_in_variant(probe, a) && probe_site_is_in_variant(probe, b));

    if (a->scope == b->scope || a->binary != b->binary || !may_be_alike)
        return a->scope == b->scope;

    const variable_list *first = probe_variables(probe, a), *second = probe_variables(probe, b);
    return first->count == second->count &&
           (!first->count || memcmp((const char *)first->items, (const char *)second->items,
                                    first->count * sizeof(*first->items)) == 0);
}

/* One program serves one kernel event, and traps with a trampoline need an event of their own. */
static bool are_alike(const struct probe *probe, const struct probe_site *a,
                      const struct probe_site *b)
{
    return a->uses_trampoline == b->uses_trampoline &&
           a->call.stack_offset == b->call.stack_offset && have_same_variables(probe, a, b);
}

/* The trap joins a site that is like it; with `joins_any`, whichever the event has. */
static void add_trap(struct sites *sites, struct event_spec *event, const struct probe *probe,
                     const struct probe_site *trap, int roles, bool joins_any)
{
    struct site *found = NULL;

    array_each (site, &sites->list) {
        if (site->probe == probe &&
            sites->descriptions.items[site - sites->list.items].roles == roles &&
            (joins_any || are_alike(probe, site->traps.items[0], trap)))
            found = site;
    }
    if (!found) {
        bool in_kernel = probe->spec.kind == PROBE_KERNEL;

        found =
            add_site(sites, event, in_kernel ? HP_SITE_KERNEL_PROBE : HP_SITE_USER_PROBE, roles);
        found->probe = probe;
    }
    array_push(&found->traps, trap);
}

static int roles_of_return(unsigned role)
{
    return (role & (SITE_OWN | SITE_SHARED_RETURN) ? HP_ROLE_ENDS : 0) |
           (role & (SITE_TAIL_CALL | SITE_ONWARD_CALL) ? HP_ROLE_JUMPS : 0) |
           (role & SITE_ARRIVAL ? HP_ROLE_ARRIVES : 0);
}

static int roles_in_loop(unsigned role)
{
    return (role & SITE_HEADS_LOOP ? HP_ROLE_HEADS_LOOP : 0) |
           (role & SITE_LOOPS_BACK ? HP_ROLE_LOOPS_BACK : 0) |
           (role & SITE_LEAVES_LOOP ? HP_ROLE_LEAVES_LOOP : 0);
}

/* The trap of the probe that is hit along with `trap`; else NULL. */
static const struct probe_site *twin_of(const struct probe_site *trap, const struct probe *probe)
{
    array_each (other, &probe->sites) {
        if (!other->is_inlined && probe_sites_coincide(other, trap) &&
            other->uses_trampoline == trap->uses_trampoline)
            return other;
    }
    return NULL;
}

static bool is_in_file_of(const struct probe *probe, const struct probe_site *trap)
{
    array_each (other, &probe->sites) {
        if (other->binary == trap->binary)
            return true;
    }
    return false;
}

/*
 * Two probes on one instruction run in no fixed order, so there one does the work of both: the
 * entry if a call begins, which takes its arguments, and otherwise the return.
 */
static void add_calls(struct sites *sites, struct event_spec *event, const struct probe *entry,
                      struct probe *exit)
{
    exit->repeats_returns = false;
    probe_tell_caveat(exit);
    array_each (trap, &entry->sites) {
        const struct probe_site *twin = twin_of(trap, exit);
        int roles = roles_in_loop(trap->role);

        if (trap->is_inlined || !is_in_file_of(exit, trap))
            continue;
        if (trap->role & SITE_OWN)
            roles |= HP_ROLE_BEGINS | (twin ? roles_of_return(twin->role & ~SITE_ARRIVAL) : 0);
        if ((trap->role & SITE_OWN) || !twin)
            add_trap(sites, event, entry, trap, roles, false);
    }
    array_each (trap, &exit->sites) {
        const struct probe_site *twin = twin_of(trap, entry);
        int roles = roles_of_return(trap->role) | (twin ? roles_in_loop(twin->role) : 0);

        if (!twin || !(twin->role & SITE_OWN))
            add_trap(sites, event, exit, trap, roles, false);
    }
}

/* The text of the probe at the other end of the same calls, without arguments. */
static char *counterpart_text(const struct probe *probe)
{
    const struct probe_spec *spec = &probe->spec;
    char *text = xformat("%c%sprobe%s", spec->kind == PROBE_KERNEL ? 'k' : 'u',
                         spec->at_return ? "" : "ret", strchr(probe->text, ':'));

    for (size_t i = spec->arguments.count; i > 0; i--) {
        char *last = text;

        for (char *at = text; (at = strstr(at + 1, spec->arguments.items[i - 1]));)
            last = at;
        *last = '\0';
    }
    if (spec->at_return && strstr(text, "%return"))
        *strstr(text, "%return") = '\0';
    return text;
}

static struct probe *find_counterpart(const struct sites *sites, const struct probe *probe)
{
    array_each (other, &sites->counterparts) {
        if ((*other)->spec.at_return != probe->spec.at_return &&
            strcmp((*other)->spec.binary ?: "", probe->spec.binary ?: "") == 0 &&
            strcmp((*other)->spec.function, probe->spec.function) == 0)
            return *other;
    }
    return NULL;
}

/* The matches of a glob have one text, which is resolved for the first of them. */
static int resolve_counterparts(struct sites *sites, const struct probe *probe)
{
    AUTO_FREE char *text = counterpart_text(probe);

    array_each (other, &sites->counterparts) {
        if (strcmp((*other)->text, text) == 0)
            return 0;
    }
    return probes_resolve(text, PROBE_FOR_ALL_HITS, &sites->search, &sites->counterparts);
}

static int add_probe(struct sites *sites, struct event_spec *event, enum hp_site_use use)
{
    struct probe *probe = event->probe;
    const struct probe_spec *spec = &probe->spec;

    if (use == HP_USE_SPAN && (spec->at_return || spec->kind == PROBE_USDT || spec->offset))
        return fail("%s is not the entry of a function; name that, as in %s", event->name,
                    spec->kind == PROBE_KERNEL ? "kprobe:vfs_read" : "uprobe:libc:malloc");
    /* A return that follows a tail call can only be told from others by its entry. */
    if (use != HP_USE_SPAN &&
        !(spec->at_return && (probe_pairs_hits(probe) || probe->repeats_returns))) {
        if (use == HP_USE_HOOK && !probe->shared_semaphore) /* its carrier sees to that */
            probe_tell_caveat(probe);
        array_each (trap, &probe->sites) {
            int roles = roles_in_loop(trap->role);

            if (roles || (trap->role & SITE_OWN))
                add_trap(sites, event, probe, trap, roles, use == HP_USE_FILTER);
        }
        return 0;
    }
    if (resolve_counterparts(sites, probe))
        return -1;

    struct probe *other = find_counterpart(sites, probe);
    if (other)
        add_calls(sites, event, spec->at_return ? other : probe, spec->at_return ? probe : other);
    return 0;
}

static int add_event(struct sites *sites, struct event_spec *event, enum hp_site_use use)
{
    if (event->probe)
        return add_probe(sites, event, use);
    if (event->tracepoint)
        add_site(sites, event, HP_SITE_TRACEPOINT, 0);
    else
        add_site(sites, event, chain_suits(event) ? HP_SITE_OCCURRENCES : HP_SITE_SAMPLES, 0);
    return 0;
}

int32_t hp_machine_files(struct hp_machine *machine)
{
    OWN_CODE;
    return (int32_t)target_files_count(machine_of(machine)->target->files);
}

struct hp_sites *hp_sites_resolve(struct hp_machine *machine, const char *spec, int32_t use,
                                  const struct hp_site_search *search)
{
    OWN_CODE;
    struct sites *sites = xzalloc(sizeof(*sites));
    struct event_request request = {.spec = spec, .is_for_program = use == HP_USE_FILTER};

    sites->search = (struct probe_search){
        .files = machine_of(machine)->target->files,
        .is_for_new_files = search->is_for_new_files,
        .first_file = search->first_file,
        .may_wait = use != HP_USE_FILTER,
        .is_optional = search->is_optional,
        .is_for_everyone = search->is_for_everyone,
    };

    int result = event_specs_resolve(&request, &sites->search, NULL, &sites->events);
    array_push(&machine_of(machine)->sites, &sites->shared);
    array_each (event, &sites->events)
        result = result ?: add_event(sites, event, use);
    if (result) {
        hp_sites_free(machine, &sites->shared);
        return NULL;
    }
    array_each (site, &sites->list) {
        if (site->probe)
            site_describe_probe(site, &sites->descriptions.items[site - sites->list.items]);
    }
    sites->shared = (struct hp_sites){sites->descriptions.items, (int32_t)sites->list.count,
                                      hp_machine_files(machine)};
    return &sites->shared;
}

void hp_sites_free(struct hp_machine *shared, struct hp_sites *freed)
{
    OWN_CODE;
    struct machine *machine = machine_of(shared);
    struct sites *sites = sites_of(freed);

    array_remove(&machine->sites, freed);
    sites_detach(machine, &freed, 1);
    array_each (site, &sites->list) {
        array_free(&site->traps);
        array_free(&site->variables);
        array_free(&site->offsets);
    }
    safety_free(&sites->safety);
    probe_list_free(&sites->counterparts);
    array_free(&sites->list);
    array_free(&sites->descriptions);
    event_specs_free(&sites->events);
    free(sites);
}
