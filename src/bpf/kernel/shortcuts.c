/* The cheaper traps that a site could have. lua/hookperf/kernel/live/shortcuts.lua chooses. */
#include "base/own_code.h"
#include "bpf/kernel/machine.h"
#include "bpf/kernel/sites.h"
#include "probe/quirks.h"
#include "probe/returns.h"
#include "probe/scopes.h"
#include "probe/shortcut.h"
#include "probe/target_files.h"

static struct scope *scope_of(const struct site *site)
{
    return &site->probe->scopes->list.items[site->traps.items[0]->scope];
}

static bool is_plain(const struct probe_site *trap)
{
    return trap->has_call && trap->role == SITE_OWN && !trap->uses_trampoline;
}

static bool find_past_entry(const struct site *site, struct hp_shortcut *found)
{
    const struct probe_site *trap = site->traps.items[0];

    if (site->traps.count > 1 || !is_plain(trap) || trap->into_function)
        return false;

    struct scope *scope = scope_of(site);
    struct shortcut shortcut = shortcut_find(&scope->target->binary, scope->entry.address);

    *found = (struct hp_shortcut){.entry = trap->offset,
                                  .distance = (int32_t)shortcut.distance,
                                  .stack_depth = (int32_t)shortcut.stack_depth};
    for (int i = 0; i < ABI_PC_REGISTER; i++) {
        if (shortcut.changed >> i & 1)
            found->changed |= 1U << abi_register_offset(i) / sizeof(uint64_t);
    }
    return shortcut.distance;
}

/* Whether the site has all the ends of one function's calls, and those are return instructions. */
static bool has_only_returns(const struct site *site)
{
    size_t count = 0;

    array_each (trap, &site->probe->sites) {
        if (trap->binary == site->traps.items[0]->binary && !is_plain(trap))
            return false;
        count += trap->scope == site->traps.items[0]->scope;
    }
    return count == site->traps.count && !scope_of(site)->entry.is_variant;
}

static bool find_trampoline(const struct machine *machine, struct sites *sites,
                            const struct site *site, struct hp_shortcut *found)
{
    struct scope *scope = scope_of(site);
    struct binary *binary = &scope->target->binary;

    if (!has_only_returns(site) || !target_is_tasks(machine->target) ||
        sites->search.is_for_everyone || !quirks_favour_trampolines())
        return false;
    if (sites->safety.binary != binary) {
        safety_free(&sites->safety);
        sites->safety = safety_strict(binary);
    }
    *found = (struct hp_shortcut){.stack_depth = -ABI_CALL_PUSHES, .uses_trampoline = true};
    return returns_check_entry(&sites->safety, scope->entry.address) == 0 &&
           !target_files_may_unwind_anywhere(machine->target->files) &&
           binary_file_offset(binary, scope->entry.address, &found->entry) == 0;
}

bool hp_site_shortcut(struct hp_machine *machine, struct hp_sites *sites, int32_t index,
                      struct hp_shortcut *found)
{
    OWN_CODE;
    const struct site *site = &sites_of(sites)->list.items[index];

    return site->probe->spec.at_return
               ? find_trampoline(machine_of(machine), sites_of(sites), site, found)
               : find_past_entry(site, found);
}
