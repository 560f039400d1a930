#include "probe/traps.h"

#include "probe/entries.h"
#include "probe/go.h"
#include "probe/returns.h"

/* `site` is complete but for its offset and the places in its key. */
static int add_site(struct probe *probe, uint64_t address, struct probe_site site)
{
    const struct scope *scope = &probe->scopes->list.items[site.scope];
    const struct binary *binary = site.binary = &scope->target->binary;
    const struct entry_point *entry = &scope->entry;

    probe->is_in_go |= binary->is_go;
    site.into_function = (int64_t)(address - entry->address);
    site.call.stack_pointer = (struct place){.base = ABI_STACK_REGISTER};
    if (entry->function && entry->function->is_go && go_uses_registers(binary, entry->function))
        go_add_goroutine(&site.call);
    if (binary_file_offset(binary, address, &site.offset))
        return -1;
    array_push(&probe->sites, site);
    return 0;
}

static int add_entry(struct probe *probe, const struct trapper *trapper, size_t index)
{
    struct binary *binary = &trapper->target->binary;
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
    AUTO_ARRAY entry_traps traps = entry_traps_find(&body, trapper->use == PROBE_FOR_FILTERED_HITS);

    if (entry_traps_check(&body, &traps))
        return -1;
    if (trapper->use == PROBE_FOR_PROGRAM && (traps.items[0].role & SITE_HEADS_LOOP))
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

/* The scopes of the entries start at `first`. */
static int add_returns(struct probe *probe, struct trapper *trapper, const entry_points *entries,
                       size_t first)
{
    AUTO_ARRAY return_points points = {0};

    if (instructions_prepare() ||
        returns_plan(&trapper->safety, entries, trapper->use != PROBE_FOR_PROGRAM, &points))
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
            .scope = first + point->function,
        };

        if (add_site(probe, point->address, site))
            return -1;
    }
    return 0;
}

int traps_add_functions(struct probe *probe, struct trapper *trapper, const entry_points *entries)
{
    size_t first = probe->scopes->list.count;

    array_each (entry, entries)
        scopes_add(probe->scopes, (struct scope){trapper->target, .entry = *entry});
    if (probe->spec.at_return)
        return add_returns(probe, trapper, entries, first);
    for (size_t i = first; i < probe->scopes->list.count; i++) {
        if (add_entry(probe, trapper, i))
            return -1;
    }
    return 0;
}

int traps_add_note(struct probe *probe, const struct trapper *trapper, const struct usdt_note *note)
{
    const struct binary *binary = &trapper->target->binary;
    struct scope scope = {trapper->target, .entry.address = note->address, .usdt = *note};
    struct probe_site site = {.role = SITE_OWN, .scope = scopes_add(probe->scopes, scope)};

    if ((note->semaphore && binary_file_offset(binary, note->semaphore, &site.semaphore)) ||
        add_site(probe, note->address, site))
        return -1;
    if (note->semaphore && !probe->shared_semaphore && binary_maps_twice(binary, note->semaphore)) {
        probe->shared_semaphore = site.semaphore;
        probe->semaphore_binary = binary;
        probe->caveat = PROBE_SEMAPHORE_CAVEAT;
    }
    return 0;
}
