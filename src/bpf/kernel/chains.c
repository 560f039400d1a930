#include "bpf/kernel/chains.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "events/names.h"

/* A run may make 33 tail calls, and each hook takes two. */
#define LONGEST_CHAIN 16

struct chain_of_gates {
    struct perf_event_attr attr; /* as the spec gave it */
    bool is_for_everyone;
    struct attachments carrier;
    int gates_fd, runs_fd;
    uint32_t length, users;
};

bool chain_suits(const struct event_spec *event)
{
    return (event->attr.type == PERF_TYPE_BREAKPOINT || event_counts_occurrences(&event->attr)) &&
           !event->sampling.frequency && event->sampling.period <= 1;
}

/*
 * Only the last chain on the event will do. A gate tests its task, so one that is for everyone
 * serves any hook, and the kernel runs it after those that are for the target.
 */
static struct chain_of_gates *find_chain(const struct machine *machine, const struct site *site)
{
    struct chain_of_gates *last = NULL;

    array_each (chain, &machine->chains) {
        if (memcmp((const char *)&(*chain)->attr, (const char *)&site->event->attr,
                   sizeof(site->event->attr)) == 0)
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
    chain->is_for_everyone = site->is_for_everyone;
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
    if (chain->gates_fd < 0 || chain->runs_fd < 0)
        return fail_errno("cannot make the maps for %s", site->event->name);
    duties->runs_fd = chain->length ? -1 : chain->runs_fd;
    duties->chain_fd = chain->gates_fd;
    duties->next = (int32_t)chain->length + 1;
    return 0;
}

int chain_attach(struct machine *machine, struct site *site, const struct target *target,
                 int program)
{
    struct chain_of_gates *chain = site->chain;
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
    size_t kept = 0;

    site->chain = NULL;
    if (!chain || --chain->users)
        return;
    /* The event counts the occurrences for which the kernel skipped the program, too. */
    array_each (sampler, &chain->carrier.samplers) {
        sampler_enable(sampler, false);

        uint64_t occurrences = sampler_count(sampler), runs = runs_read(chain->runs_fd);
        machine->skips->settled += (occurrences - MIN(runs, occurrences)) * chain->length;
    }
    attachments_clear(&chain->carrier);
    close(chain->gates_fd);
    close(chain->runs_fd);
    array_each (other, &machine->chains) {
        if (*other != chain)
            machine->chains.items[kept++] = *other;
    }
    machine->chains.count = kept;
    free(chain);
}
