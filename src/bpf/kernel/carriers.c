/*
 * Attaches programs to their sites. Most hang on a perf event, a carrier, that records nothing. A
 * tracepoint or a probe runs its programs for as long as any event is open on it, enabled or not.
 */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/own_code.h"
#include "bpf/kernel/machine.h"
#include "bpf/kernel/sites.h"
#include "capture/closer.h"
#include "capture/perf_event.h"

static struct perf_event_attr carrier_attr(uint64_t id)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_TRACEPOINT,
        .size = sizeof(struct perf_event_attr),
        .config = id,
        .sample_period = 1,
        .disabled = true,
    };
}

static int attach_to_tracepoint(struct sites *sites, const struct site *site, int cpu, int program)
{
    struct perf_event_attr attr = carrier_attr(site->event->tracepoint->id);
    int fd = perf_event_open(&attr, -1, cpu, -1, 0);

    if (fd < 0)
        return perf_event_explain(site->event->name, &attr, -1);
    array_push(&sites->tracepoints, fd);
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, program)
               ? fail_errno("cannot attach a program to %s", site->event->name)
               : 0;
}

/* A uprobe is put into the processes that have an event open on it, so others stay untouched. */
static int attach_to_probe(struct sites *sites, const struct site *site,
                           const struct target *target, bool late, int program)
{
    struct probe probe = *site->probe;
    AUTO_ARRAY site_list traps = {0};
    struct tracepoint *tracepoint;

    array_each (trap, &site->traps) {
        array_push(&traps, (struct probe_site){.offset = (*trap)->offset,
                                               .semaphore = (*trap)->semaphore,
                                               .role = SITE_OWN,
                                               .uses_trampoline = (*trap)->uses_trampoline});
    }
    probe.sites = traps;

    struct probe_event *event = probe_event_add(&probe, &tracepoint);
    if (!event)
        return -1;

    struct sampler carrier = {.name = site->event->name,
                              .attr = carrier_attr(tracepoint->id),
                              .program_fd = program,
                              .probe_event = event};
    struct target everyone = {0};
    bool is_for_tasks = probe.spec.kind != PROBE_KERNEL && target_is_tasks(target);
    AUTO_ARRAY int_list threads = target_threads(target, late && target->inherit);

    tracepoint_free(tracepoint);
    carrier.attr.inherit = is_for_tasks && target->inherit;
    array_push(&carrier.cpus, is_for_tasks ? -1 : target->online_cpus.items[0]);
    if (probe.shared_semaphore)
        carrier.awaited = sampler_prepare_probe(&probe, target, late);
    if (carrier.awaited.path) /* the caller closes its own descriptor before then */
        array_push(&sites->links, carrier.program_fd = fcntl(program, F_DUPFD_CLOEXEC, 0));

    int result = carrier.awaited.path
                     ? 0
                     : sampler_open(&carrier, is_for_tasks ? target : &everyone, &threads);
    array_push(&sites->carriers.samplers, carrier);
    return result;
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

int hp_site_attach(struct hp_machine *shared, struct hp_sites *attached, int32_t index,
                   int32_t program, bool is_for_everyone)
{
    OWN_CODE;
    const struct machine *machine = machine_of(shared);
    struct sites *sites = sites_of(attached);
    const struct site *site = &sites->list.items[index];
    const int_list *online = &machine->target->online_cpus;
    const struct target everyone = {.cpus = *online, .online_cpus = *online};
    const struct target *target = is_for_everyone ? &everyone : machine->target;

    if (machine->has_ended)
        return 0;
    if (site->probe)
        return attach_to_probe(sites, site, target, machine->has_started, program);
    if (site->event->tracepoint)
        return attach_to_tracepoint(sites, site, online->items[0], program);
    return attach_to_samples(&sites->carriers, program, site->event, target, machine->has_started);
}

int hp_sites_attach_raw(struct hp_machine *machine, struct hp_sites *sites, const char *tracepoint,
                        int32_t program)
{
    OWN_CODE;
    if (machine_of(machine)->has_ended)
        return 0;

    int fd = bpf_raw_tracepoint_open(tracepoint, program);
    if (fd < 0)
        return fail_errno("cannot attach a program to %s", tracepoint);
    array_push(&sites_of(sites)->links, fd);
    return 0;
}

static void close_all(int_list *descriptors)
{
    array_each (fd, descriptors)
        close(*fd);
    array_free(descriptors);
}

void sites_detach(struct hp_sites **list, size_t count)
{
    AUTO_ARRAY int_list tracepoints = {0};

    for (size_t i = 0; i < count; i++) {
        array_each (fd, &sites_of(list[i])->tracepoints)
            array_push(&tracepoints, *fd);
    }

    AUTO_CLOSE int closer __attribute__((unused)) =
        tracepoints.count > TRACEPOINTS_WORTH_WAITING_FOR ? closer_start(&tracepoints) : -1;
    for (size_t i = 0; i < count; i++) {
        close_all(&sites_of(list[i])->links);
        close_all(&sites_of(list[i])->tracepoints);
        attachments_clear(&sites_of(list[i])->carriers);
    }
}
