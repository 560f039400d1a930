#include "probe/traps.h"

#include "probe/entries.h"
#include "probe/go.h"
#include "probe/inlined.h"
#include "probe/returns.h"
#include "probe/variants.h"

/* A kernel hook may need a program and an event for each. */
#define MOST_INLINED_CALLS 500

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

/* `reached` gets the variants that this one jumps to. */
static int add_entry(struct probe *probe, const struct trapper *trapper, size_t index,
                     const entry_points *entries, address_list *reached)
{
    struct binary *binary = &trapper->target->binary;
    const struct entry_point *entry = &probe->scopes->list.items[index].entry;
    struct probe_site site = {.role = SITE_OWN, .scope = index};

    site.has_call = entry->function ? !function_is_cold(entry->function)
                                    : binary_bounds(binary, entry->address).start == entry->address;
    site.has_call &= !probe->spec.offset;
    if (!site.has_call)
        return add_site(probe, entry->address + probe->spec.offset, site);

    AUTO_BODY struct body body = body_read(binary, entry->address);
    AUTO_ARRAY entry_traps traps = entry_traps_find(&body, trapper->use == PROBE_FOR_FILTERED_HITS);

    entry_traps_add_handovers(&traps, &body, entries, reached);
    if (entry_traps_check(&body, &traps))
        return -1;
    if (trapper->use == PROBE_FOR_PROGRAM &&
        ((traps.items[0].role & SITE_HEADS_LOOP) || reached->count))
        return fail("%s a filter or a BPF program cannot tell from calls; use hp.kernel, --filter "
                    "or a `filter` hook",
                    reached->count ? "its variants use one another, which"
                                   : "it starts with a loop, whose turns");
    array_each (trap, &traps) {
        site.role = trap->role;
        site.call.stack_offset = trap->stack_offset;
        if (add_site(probe, trap->address, site))
            return -1;
    }
    return 0;
}

static bool variants_call_one_another(struct binary *binary, const entry_points *entries)
{
    array_each (entry, entries) {
        AUTO_BODY struct body body =
            entry->is_variant ? body_read(binary, entry->address) : (struct body){0};

        array_each (instruction, &body.code) {
            if (instruction->flow == FLOW_CALL && entry_is_handover(&body, instruction, entries))
                return true;
        }
    }
    return false;
}

/* The scopes of the entries start at `first`. */
static int add_returns(struct probe *probe, struct trapper *trapper, const entry_points *entries,
                       size_t first)
{
    AUTO_ARRAY return_points points = {0};

    if (returns_plan(&trapper->safety, entries, trapper->use != PROBE_FOR_PROGRAM, &points))
        return -1;
    probe->repeats_returns |= variants_call_one_another(&trapper->target->binary, entries);
    /* An event needs a site, though no hit at this one is passed on. */
    if (!points.count) {
        array_push(&points, (struct return_point){entries->items[0].address, .role = SITE_ARRIVAL});
        probe_add_caveat(probe, "it never returns");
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

static int add_entries(struct probe *probe, const struct trapper *trapper,
                       const entry_points *entries, size_t first)
{
    AUTO_ARRAY address_list reached = {0};

    for (size_t i = 0; i < entries->count; i++) {
        if (add_entry(probe, trapper, first + i, entries, &reached))
            return -1;
    }
    array_each (site, &probe->sites) {
        array_each (address, &reached) {
            if (site->scope >= first && (site->role & SITE_OWN) &&
                entries->items[site->scope - first].address == *address)
                site->role |= SITE_HEADS_LOOP;
        }
    }
    return 0;
}

/* Why the probe cannot be at any inlined call; else NULL. */
static const char *bar_to_inlined(const struct probe *probe, const struct trapper *trapper,
                                  size_t count)
{
    if (probe->spec.at_return)
        return "an inlined call has no return";
    if (trapper->use == PROBE_FOR_PROGRAM)
        return "a filter or a BPF program would not find its arguments there; use hp.kernel";
    return count > MOST_INLINED_CALLS ? "they are too many; probe a caller" : NULL;
}

static int add_inlined(struct probe *probe, const struct trapper *trapper,
                       const inlined_calls *calls, bool has_others)
{
    const char *bar = bar_to_inlined(probe, trapper, calls->count);
    size_t left_out = 0, in_loops = 0;

    array_each (call, calls) {
        struct inlined_trap trap =
            bar ? (struct inlined_trap){0} : inlined_trap_of(&trapper->target->binary, call);
        uint64_t address = trap.address;
        struct scope scope = {trapper->target, .entry.address = address, .inlined = call->entry};
        struct probe_site site = {.role = SITE_OWN, .is_inlined = true};

        if (!address) {
            left_out++;
            continue;
        }
        in_loops += trap.is_in_loop;
        site.scope = scopes_add(probe->scopes, scope);
        if (add_site(probe, address, site))
            return -1;
    }
    bar = bar ?: "the kernel cannot trap at the first instruction";
    if (left_out == calls->count && !has_others)
        return fail("it is inlined wherever it is called, and %s; build it with -fno-inline", bar);
    if (left_out)
        probe_add_caveat(probe, "it leaves out %zu site%s where the function is inlined: %s",
                         left_out, left_out == 1 ? "" : "s", bar);
    if (in_loops)
        probe_add_caveat(probe,
                         "it is inlined in a loop at %zu site%s, where the count is off if the "
                         "compiler has unrolled or rearranged that; -fno-inline makes it exact",
                         in_loops, in_loops == 1 ? "" : "s");
    return 0;
}

static int expand_variants(struct probe *probe, struct binary *binary, entry_points *entries)
{
    AUTO_ARRAY entry_points own = {0};

    array_each (entry, entries)
        array_push(&own, *entry);
    if (variants_expand(binary, entries))
        return -1;

    const struct function *sharer = variants_find_sharer(binary, &own, entries);
    if (sharer)
        probe_add_caveat(probe,
                         "it may count calls of %s too, since both are IFUNCs and share a "
                         "variant; a stack tells them apart by their callers",
                         sharer->name);
    return 0;
}

int traps_add_function(struct probe *probe, struct trapper *trapper,
                       struct named_function *function, const inlined_calls *inlined)
{
    entry_points *entries = &function->entries;
    size_t first = probe->scopes->list.count;

    if (instructions_prepare() ||
        (!probe->spec.offset && expand_variants(probe, &trapper->target->binary, entries)))
        return -1;
    /* The calls that reach the rest have been counted at their inlined starts. */
    if (function->has_only_parts && inlined->count &&
        !bar_to_inlined(probe, trapper, inlined->count))
        entries->count = 0;
    else if (function->has_only_parts)
        probe_add_caveat(probe, "its start is inlined; only calls that reach the rest are seen");
    else if (function->has_parts && !binary_debug_info(&trapper->target->binary))
        probe_add_caveat(probe, "gcc has split it, and the calls where its start is inlined are "
                                "not seen without debugging information; build it with -g");
    array_each (entry, entries)
        scopes_add(probe->scopes, (struct scope){trapper->target, .entry = *entry});
    if (entries->count && (probe->spec.at_return ? add_returns(probe, trapper, entries, first)
                                                 : add_entries(probe, trapper, entries, first)))
        return -1;
    return inlined->count ? add_inlined(probe, trapper, inlined, entries->count) : 0;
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
        probe_add_caveat(probe, "%s", PROBE_SEMAPHORE_CAVEAT);
    }
    return 0;
}
