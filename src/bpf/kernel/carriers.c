/* Attaches programs to their sites. Most hang on a carrier: see bpf/load/carrier.h. */
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/own_code.h"
#include "bpf/base/features.h"
#include "bpf/kernel/chains.h"
#include "bpf/load/carrier.h"
#include "capture/closer.h"

static int attach_to_tracepoint(struct machine *machine, struct sites *sites, struct site *site,
                                const struct target *target, int program)
{
    const struct tracepoint *tracepoint = site->event->tracepoint;
    int fd = carrier_open(tracepoint, machine->target, program);

    (void)target; /* its programs run for every task */
    if (fd < 0)
        return -1;
    array_push(&sites->tracepoints, fd);
    return skips_watch_tracepoint(machine->skips, sites, tracepoint, program,
                                  site->is_for_everyone);
}

static bool are_same_traps(const struct site *a, const struct site *b)
{
    if (strcmp(a->probe->symbol ?: "", b->probe->symbol ?: "") != 0 ||
        a->traps.count != b->traps.count)
        return false;
    for (size_t i = 0; i < a->traps.count; i++) {
        const struct probe_site *ours = a->traps.items[i], *theirs = b->traps.items[i];

        if (!probe_sites_coincide(ours, theirs) || ours->uses_trampoline != theirs->uses_trampoline)
            return false;
    }
    return true;
}

static bool join(struct site *site, const struct site *host)
{
    if (!host->probe_event || !probe_event_share(host->probe_event, MOST_PROGRAMS_ON_EVENT))
        return false;
    site->probe_event_id = host->probe_event_id;
    site->probe_event = host->probe_event;
    return true;
}

/* The kernel runs one event's programs in the order of arrival, but two events in the reverse. */
static bool share_probe_event(const struct machine *machine, struct site *site)
{
    array_each (sites, &machine->sites) {
        array_each (other, &sites_of(*sites)->list) {
            if (other->probe_event && !other->offsets.count && are_same_traps(site, other) &&
                join(site, other))
                return true;
        }
    }
    return false;
}

static int define_probe_event(struct site *site, site_list traps)
{
    struct probe probe = *site->probe;
    struct tracepoint *tracepoint;

    probe.sites = traps;
    site->probe_event = probe_event_add(&probe, &tracepoint);
    if (!site->probe_event)
        return -1;
    site->probe_event_id = tracepoint->id;
    tracepoint_free(tracepoint);
    return 0;
}

static int add_probe_event(struct site *site)
{
    AUTO_ARRAY site_list traps = {0};

    array_each (trap, &site->traps) {
        array_push(&traps, (struct probe_site){.binary = (*trap)->binary,
                                               .offset = (*trap)->offset,
                                               .semaphore = (*trap)->semaphore,
                                               .role = SITE_OWN,
                                               .uses_trampoline = (*trap)->uses_trampoline});
    }
    return define_probe_event(site, traps);
}

int hp_site_define(struct hp_machine *machine, struct hp_sites *sites, int32_t index,
                   const struct hp_trap *offsets, int32_t count, bool uses_trampoline)
{
    OWN_CODE;
    struct site *site = &sites_of(sites)->list.items[index];
    AUTO_ARRAY site_list traps = {0};

    for (int32_t i = 0; i < count; i++) {
        array_push(&traps, (struct probe_site){.binary = site->traps.items[0]->binary,
                                               .offset = offsets[i].offset,
                                               .semaphore = offsets[i].semaphore,
                                               .role = SITE_OWN,
                                               .uses_trampoline = uses_trampoline});
    }
    return machine_of(machine)->has_ended ? 0 : define_probe_event(site, traps);
}

int hp_site_join(struct hp_sites *sites, int32_t index, struct hp_sites *hosts, int32_t host)
{
    OWN_CODE;
    const struct site *other = &sites_of(hosts)->list.items[host];

    /* It has no event once the run has ended. */
    if (!other->probe_event || join(&sites_of(sites)->list.items[index], other))
        return 0;
    return fail("%s has the kernel's limit of %d programs", other->event->name,
                MOST_PROGRAMS_ON_EVENT);
}

/* A uprobe is put into the processes that have an event open on it, so others stay untouched. */
static int attach_to_probe(struct machine *machine, struct sites *sites, struct site *site,
                           const struct target *target, int program)
{
    const struct probe *probe = site->probe;
    bool late = machine->has_started;

    if (!site->probe_event && !share_probe_event(machine, site) && add_probe_event(site))
        return -1;

    struct sampler carrier = {.name = site->event->name,
                              .attr = carrier_attr(site->probe_event_id),
                              .program_fd = program,
                              .probe_event = site->probe_event};
    struct target everyone = {0};
    bool is_for_tasks = probe->spec.kind != PROBE_KERNEL && target_is_tasks(target);
    AUTO_ARRAY int_list threads = target_threads(target, late && target->inherit);

    carrier.attr.inherit = is_for_tasks && target->inherit;
    array_push(&carrier.cpus, is_for_tasks ? -1 : target->online_cpus.items[0]);
    if (probe->shared_semaphore)
        carrier.awaited = sampler_prepare_probe(probe, target, late);
    if (carrier.awaited.path) /* the caller closes its own descriptor before then */
        array_push(&sites->links, carrier.program_fd = fcntl(program, F_DUPFD_CLOEXEC, 0));

    int result = carrier.awaited.path
                     ? 0
                     : sampler_open(&carrier, is_for_tasks ? target : &everyone, &threads);
    array_push(&sites->carriers.samplers, carrier);
    /* A target that has just ended has no need of it. */
    return late && result && errno == ESRCH ? 0 : result;
}

sampler_list machine_waiting_carriers(const struct machine *machine)
{
    sampler_list waiting = {0};

    array_each (sites, &machine->sites) {
        array_each (carrier, &sites_of(*sites)->carriers.samplers) {
            if (carrier->awaited.path)
                array_push(&waiting, carrier);
        }
    }
    return waiting;
}

int32_t hp_site_syscall(struct hp_sites *sites, int32_t index)
{
    OWN_CODE;
    const struct tracepoint *tracepoint = sites_of(sites)->list.items[index].event->tracepoint;

    return tracepoint ? syscall_of_tracepoint(tracepoint->system, tracepoint->name) : -1;
}

static int prepare_kernel_probe(struct machine *machine, struct sites *sites, struct site *site)
{
    if (bpf_features()->counts_skips)
        return 0;
    machine->duties.runs_fd = site->runs_fd = runs_create();
    if (site->runs_fd < 0)
        return fail_errno("cannot make a map for %s", site->event->name);
    array_push(&sites->links, site->runs_fd);
    return 0;
}

static int attach_to_kernel_probe(struct machine *machine, struct sites *sites, struct site *site,
                                  const struct target *target, int program)
{
    if (attach_to_probe(machine, sites, site, target, program))
        return -1;
    if (site->runs_fd)
        skips_watch_kprobe(machine->skips, sites, site->probe_event, site->runs_fd);
    else
        skips_watch_program(machine->skips, sites, program);
    return 0;
}

static int join_chain(struct machine *machine, struct sites *sites, struct site *site)
{
    (void)sites;
    return chain_join(machine, site, &machine->duties);
}

static int attach_to_chain(struct machine *machine, struct sites *sites, struct site *site,
                           const struct target *target, int program)
{
    (void)sites, (void)target;
    return chain_attach(machine, site, program);
}

static int attach_to_sampler(struct machine *machine, struct sites *sites, struct site *site,
                             const struct target *target, int program)
{
    return attach_to_samples(&sites->carriers, program, site->event, target, machine->has_started);
}

static const struct site_ops {
    /* Optional. Fills in the machine's `duties`. */
    int (*prepare)(struct machine *machine, struct sites *sites, struct site *site);
    int (*attach)(struct machine *machine, struct sites *sites, struct site *site,
                  const struct target *target, int program);
} ops_by_kind[] = {
    [HP_SITE_TRACEPOINT] = {NULL, attach_to_tracepoint},
    [HP_SITE_KERNEL_PROBE] = {prepare_kernel_probe, attach_to_kernel_probe},
    [HP_SITE_USER_PROBE] = {NULL, attach_to_probe},
    [HP_SITE_OCCURRENCES] = {join_chain, attach_to_chain},
    [HP_SITE_SAMPLES] = {NULL, attach_to_sampler},
};

const struct hp_duties *hp_site_prepare(struct hp_machine *shared, struct hp_sites *sites,
                                        int32_t index, bool is_for_everyone)
{
    OWN_CODE;
    struct machine *machine = machine_of(shared);
    struct site *site = &sites_of(sites)->list.items[index];
    const struct site_ops *ops = &ops_by_kind[sites->items[index].kind];

    site->is_for_everyone = is_for_everyone;
    machine->duties = (struct hp_duties){.runs_fd = -1, .chain_fd = -1};
    if (!machine->has_ended && ops->prepare && ops->prepare(machine, sites_of(sites), site))
        return NULL;
    return &machine->duties;
}

int hp_site_attach(struct hp_machine *shared, struct hp_sites *sites, int32_t index,
                   int32_t program)
{
    OWN_CODE;
    struct machine *machine = machine_of(shared);
    struct site *site = &sites_of(sites)->list.items[index];
    const struct site_ops *ops = &ops_by_kind[sites->items[index].kind];
    const struct target everyone = target_everyone(machine->target);

    if (machine->has_ended)
        return 0;
    return ops->attach(machine, sites_of(sites), site,
                       site->is_for_everyone ? &everyone : machine->target, program);
}

int hp_sites_link(struct hp_machine *shared, struct hp_sites *linked, const int32_t *indexes,
                  int32_t count, int32_t program)
{
    OWN_CODE;
    struct machine *machine = machine_of(shared);
    struct sites *sites = sites_of(linked);
    AUTO_ARRAY ARRAY(const char *) symbols = {0};
    AUTO_ARRAY ARRAY(__u64) cookies = {0};

    if (machine->has_ended)
        return 0;
    for (int32_t i = 0; i < count; i++) {
        array_push(&symbols, sites->list.items[indexes[i]].probe->symbol);
        array_push(&cookies, i);
    }

    LIBBPF_OPTS(bpf_link_create_opts, options,
                .kprobe_multi = {.cnt = count, .syms = symbols.items, .cookies = cookies.items});
    int fd = bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options);

    log_detail("a link to %d kernel functions: %s", count, fd < 0 ? strerror(-fd) : "attached");
    if (fd < 0)
        return -1;
    array_push(&sites->links, fd);
    skips_watch_program(machine->skips, sites, program);
    skips_watch_link(machine->skips, sites, fd);
    return 0;
}

void hp_sites_watch(struct hp_machine *machine, struct hp_sites *sites, int32_t program)
{
    OWN_CODE;
    skips_watch_program(machine_of(machine)->skips, sites_of(sites), program);
}

int hp_sites_attach_syscalls(struct hp_machine *shared, struct hp_sites *attached,
                             const char *tracepoint, int32_t program, bool is_raw)
{
    OWN_CODE;
    struct machine *machine = machine_of(shared);
    struct sites *sites = sites_of(attached);

    if (machine->has_ended)
        return 0;

    int fd = is_raw ? bpf_raw_tracepoint_open(tracepoint, program)
                    : carrier_open_syscalls(tracepoint, machine->target, program);
    if (fd < 0)
        return is_raw ? fail_errno("cannot attach a program to %s", tracepoint) : -1;
    array_push(&sites->links, fd);
    skips_watch_program(machine->skips, sites, program);
    return 0;
}

static void close_all(int_list *descriptors)
{
    array_each (fd, descriptors)
        close(*fd);
    array_free(descriptors);
}

void sites_detach(struct machine *machine, struct hp_sites **list, size_t count)
{
    AUTO_ARRAY int_list tracepoints = {0};
    AUTO_ARRAY sampler_list carriers = {0};

    for (size_t i = 0; i < count; i++) {
        skips_forget(machine->skips, sites_of(list[i]));
        array_each (site, &sites_of(list[i])->list) {
            chain_leave(machine, site);
            site->probe_event = NULL;
        }
        array_each (fd, &sites_of(list[i])->tracepoints)
            array_push(&tracepoints, *fd);
        array_each (carrier, &sites_of(list[i])->carriers.samplers)
            array_push(&carriers, carrier);
    }
    sampler_close_together(&carriers);

    AUTO_CLOSE int closer __attribute__((unused)) =
        tracepoints.count > TRACEPOINTS_WORTH_WAITING_FOR ? closer_start(&tracepoints) : -1;
    for (size_t i = 0; i < count; i++) {
        close_all(&sites_of(list[i])->links);
        close_all(&sites_of(list[i])->tracepoints);
        attachments_clear(&sites_of(list[i])->carriers);
    }
}
