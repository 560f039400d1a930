#include "bpf/kernel/chains.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "events/names.h"

/* A run may make 33 tail calls, and each hook takes two. */
#define LONGEST_CHAIN 16

struct chain_of_gates {
    struct perf_event_attr attr; /* as the spec gave it */
    uint64_t period, frequency;
    bool is_for_everyone;
    struct attachments carrier;
    int gates_fd, runs_fd;
    uint32_t length, users, most_users;
};

bool chain_suits(const struct event_spec *event)
{
    return event->attr.type == PERF_TYPE_BREAKPOINT || event_counts_occurrences(&event->attr);
}

static bool is_same_event(const struct chain_of_gates *chain, const struct event_spec *event)
{
    return memcmp((const char *)&chain->attr, (const char *)&event->attr, sizeof(event->attr)) ==
               0 &&
           chain->period == MAX(event->sampling.period, 1) &&
           chain->frequency == event->sampling.frequency;
}

/*
 * A task's own events end before its last switches. And where the target is not some tasks, two
 * chains would both be on the CPUs, where the later one runs first.
 */
static bool must_be_for_everyone(const struct machine *machine, const struct site *site)
{
    const struct event_spec *event = site->event;

    if (event->sampling.frequency || event->sampling.period > 1)
        return site->is_for_everyone;
    return site->is_for_everyone || !target_is_tasks(machine->target) ||
           (event->attr.type == PERF_TYPE_SOFTWARE &&
            event->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES);
}

/*
 * Only the last chain on the event will do. A gate tests its task, so one that is for everyone
 * serves any hook, and the kernel runs it after those that are for the target.
 */
static struct chain_of_gates *find_chain(const struct machine *machine, const struct site *site)
{
    struct chain_of_gates *last = NULL;

    array_each (chain, &machine->chains) {
        if (is_same_event(*chain, site->event))
            last = *chain;
    }
    return last && last->length < LONGEST_CHAIN && last->is_for_everyone >= site->is_for_everyone
               ? last
               : NULL;
}

static struct chain_of_gates *add_chain(struct machine *machine, const struct site *site)
{
    struct chain_of_gates *chain = xzalloc(sizeof(*chain));

    chain->attr = site->event->attr;
    chain->period = MAX(site->event->sampling.period, 1);
    chain->frequency = site->event->sampling.frequency;
    chain->is_for_everyone = must_be_for_everyone(machine, site);
    chain->gates_fd =
        bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "hp_chain", 4, 4, LONGEST_CHAIN + 1, NULL);
    chain->runs_fd = runs_create();
    array_push(&machine->chains, chain);
    return chain;
}

int chain_join(struct machine *machine, struct site *site, struct hp_duties *duties)
{
    struct chain_of_gates *chain = find_chain(machine, site) ?: add_chain(machine, site);

    site->chain = chain;
    chain->users++;
    chain->most_users = MAX(chain->most_users, chain->users);
    if (chain->gates_fd < 0 || chain->runs_fd < 0)
        return fail_errno("cannot make the maps for %s", site->event->name);
    duties->runs_fd = chain->length ? -1 : chain->runs_fd;
    duties->chain_fd = chain->gates_fd;
    duties->next = (int32_t)chain->length + 1;
    return 0;
}

int chain_attach(struct machine *machine, struct site *site, int program)
{
    struct chain_of_gates *chain = site->chain;
    const struct target everyone = target_everyone(machine->target);
    const struct target *target = chain->is_for_everyone ? &everyone : machine->target;
    uint32_t place = chain->length++;

    if (place)
        return bpf_map_update_elem(chain->gates_fd, &place, &program, BPF_ANY)
                   ? fail_errno("cannot attach a program to %s", site->event->name)
                   : 0;
    return attach_to_samples(&chain->carrier, program, site->event, target, machine->has_started);
}

void chain_leave(struct machine *machine, struct site *site)
{
    struct chain_of_gates *chain = site->chain;

    site->chain = NULL;
    if (!chain || --chain->users)
        return;
    /* The event counts the occurrences for which the kernel skipped the program, too. */
    array_each (sampler, &chain->carrier.samplers) {
        sampler_enable(sampler, false);

        uint64_t occurrences = sampler_count(sampler), runs = runs_read(chain->runs_fd);
        if (chain->period == 1 && !chain->frequency)
            machine->skips->settled += (occurrences - MIN(runs, occurrences)) * chain->most_users;
    }
    attachments_clear(&chain->carrier);
    close(chain->gates_fd);
    close(chain->runs_fd);
    array_remove(&machine->chains, chain);
    free(chain);
}
