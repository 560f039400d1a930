/* What a kernel hook can read at a probe, and where that is. */
#include "base/own_code.h"
#include "bpf/base/features.h"
#include "bpf/kernel/sites.h"
#include "probe/scopes.h"

_Static_assert(HP_MOST_LOADS == MOST_LOADS, "a place is copied whole");

static struct hp_fetch export_place(struct place place)
{
    struct hp_fetch exported = {
        .base = place.base == BASE_CONSTANT ? HP_NO_REGISTER : abi_register_offset(place.base),
        .index = place.scale ? abi_register_offset(place.index) : HP_NO_REGISTER,
        .scale = place.scale,
        .loads = place.loads,
        .constant = place.constant,
        .size = sizeof(void *),
    };

    memcpy(exported.offsets, place.offsets, sizeof(exported.offsets));
    return exported;
}

static void list_variables(struct site *site)
{
    const struct probe_site *trap = site->traps.items[0];

    array_each (variable, probe_variables(site->probe, trap)) {
        if (*variable->name)
            array_push(&site->variables,
                       (struct hp_variable){variable->name, .type = variable->type});
    }
    /* Those that the spec declares come last, and so take the place of any of their names. */
    for (size_t i = 0; i < site->probe->spec.arguments.count; i++)
        array_push(&site->variables,
                   (struct hp_variable){trap->fetches.items[i].name, .is_declared = true});
}

/* A semaphore that the kernel misses has its event opened by itself, and later. */
static void list_traps(struct site *site, struct hp_site *description)
{
    const struct binary *binary = site->traps.items[0]->binary;

    if (!binary || site->probe->shared_semaphore)
        return;
    array_each (trap, &site->traps)
        array_push(&site->offsets, (struct hp_trap){(*trap)->offset, (*trap)->semaphore});
    description->traps = site->offsets.items;
    description->trap_count = (int32_t)site->offsets.count;
    description->device = binary->file.device;
    description->inode = binary->file.inode;
}

/* Only a glob's names are known to be those of one function each. */
static bool may_be_linked(const struct probe *probe)
{
    return probe->is_by_glob && !probe->spec.at_return && !probe->spec.offset &&
           bpf_features()->counts_skips;
}

void site_describe_probe(struct site *site, struct hp_site *description)
{
    const struct probe_site *trap = site->traps.items[0];
    bool in_kernel = site->probe->spec.kind == PROBE_KERNEL;

    list_variables(site);
    list_traps(site, description);
    description->symbol = site->probe->symbol;
    description->may_be_linked = may_be_linked(site->probe);
    description->variables = site->variables.items;
    description->variable_count = (int32_t)site->variables.count;
    description->note = scopes_read(site->probe, trap->scope)->note;
    description->stack_pointer = export_place((struct place){.base = ABI_STACK_REGISTER});
    description->stack_offset =
        trap->uses_trampoline ? -ABI_CALL_PUSHES : (int32_t)trap->call.stack_offset;
    description->uses_trampoline = !in_kernel && trap->uses_trampoline;
    description->is_inlined = trap->is_inlined;
    description->has_goroutine = trap->call.has_goroutine;
    description->goroutine = export_place(trap->call.goroutine);
    description->stack_top = export_place(trap->call.stack_top);
    description->is_frameless = !in_kernel && trap->has_call && !trap->uses_trampoline;
}

static int plan(const struct site *site, const struct probe_site *trap, const char *expression,
                bool is_declared, struct fetch *fetch)
{
    array_each (declared, &trap->fetches) {
        if (is_declared && strcmp(declared->name, expression) == 0) {
            *fetch = *declared;
            return declared->is_absent ? fail("'%s' was optimized away", expression) : 0;
        }
    }
    return fetch_plan(fetch, expression, probe_variables(site->probe, trap), NULL);
}

const struct hp_fetch *hp_site_fetch(struct hp_sites *shared, int32_t index, const char *expression,
                                     bool is_declared)
{
    OWN_CODE;
    struct sites *sites = sites_of(shared);
    const struct site *site = &sites->list.items[index];
    struct fetch first, other;

    if (plan(site, site->traps.items[0], expression, is_declared, &first))
        return NULL;
    array_each (trap, &site->traps) {
        if (plan(site, *trap, expression, is_declared, &other) || !fetch_equal(&first, &other)) {
            fail("the probe is in several places, and a filter cannot read what differs between "
                 "them; use hp.kernel, or a `filter` hook");
            return NULL;
        }
    }
    if (first.kind == FETCH_FLOAT) {
        fail("'%s' is a floating-point number, and kernel code has only integers; record the "
             "event, and read it in a `sample` hook",
             expression);
        return NULL;
    }
    sites->fetch = export_place(first.place);
    sites->fetch.size = first.size;
    sites->fetch.shift = first.shift;
    sites->fetch.bits = first.bits;
    sites->fetch.is_signed = first.is_signed;
    sites->fetch.is_text = first.kind == FETCH_STRING;
    return &sites->fetch;
}

const struct hp_type *hp_site_type(struct hp_sites *shared, int32_t index, const char *text)
{
    OWN_CODE;
    const struct site *site = &sites_of(shared)->list.items[index];

    return probe_find_type(site->probe, site->traps.items[0], text);
}
