#include "capture/sampler.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "capture/anchors.h"
#include "capture/perf_event.h"
#include "probe/binary.h"
#include "probe/definition.h"
#include "probe/filter.h"

#define MOST_CLOSING 64

void sampler_choose_cpus(struct sampler *sampler, const struct target *target,
                         const encodings *hardware)
{
    array_each (cpu, &target->cpus) {
        if (!hardware->count)
            array_push(&sampler->cpus, *cpu);
        array_each (encoding, hardware) {
            if (int_list_has(&encoding->cpus, *cpu)) {
                array_push(&sampler->cpus, *cpu);
                array_push(&sampler->encodings, encoding->attr);
                break;
            }
        }
    }
}

struct shared_page sampler_prepare_probe(const struct probe *probe, const struct target *target,
                                         bool has_started)
{
    if (probe->shared_semaphore && target->workload && !has_started)
        return (struct shared_page){realpath(probe->semaphore_binary->path, NULL),
                                    probe->shared_semaphore};
    if (!probe->shared_semaphore || !target_is_tasks(target))
        probe_tell_caveat(probe);
    else
        log_notice("%s: %s", probe->spec.name, PROBE_SEMAPHORE_EXEC_CAVEAT);
    return (struct shared_page){0};
}

static int leader_fd(const struct sampler *member, int cpu, int tid)
{
    const struct sampler *leader = member->leader;

    /* Both are opened in one order, and a member has at most two where its leader has one. */
    for (size_t i = member->descriptors.count >> !!probe_event_second_id(member->probe_event);
         i < leader->descriptors.count; i++) {
        const struct descriptor *descriptor = &leader->descriptors.items[i];

        if (descriptor->cpu == cpu && descriptor->tid == tid)
            return descriptor->fd;
    }
    return -1;
}

static int open_one(struct sampler *sampler, struct perf_event_attr attr,
                    const struct target *target, size_t index, int tid)
{
    int cpu = sampler->cpus.items[index];
    int group = sampler->leader ? leader_fd(sampler, cpu, tid) : -1;

    if (sampler->leader && group < 0)
        return 0;
    if (sampler->encodings.count)
        encoding_apply(&sampler->encodings.items[index], &attr);

    int fd = target->cgroup_path
                 ? perf_event_open(&attr, target->cgroup_fd, cpu, group, PERF_FLAG_PID_CGROUP)
                 : perf_event_open(&attr, tid, cpu, group, 0);
    if (fd < 0 && errno == ENOENT && target->cgroup_path &&
        sampler->attr.type == PERF_TYPE_SOFTWARE)
        return fail("-G: perf events are not yet enabled in %s; enable any controller above it: "
                    "echo +pids > %s/../cgroup.subtree_control",
                    target->cgroup_path, target->cgroup_path);
    if (fd < 0)
        return errno == ESRCH ? 0 : perf_event_explain(sampler->name, &attr, tid);
    array_push(&sampler->descriptors, (struct descriptor){fd, cpu, tid});
    return 0;
}

/*
 * Recent kernels copy a program into each inherited event, and take it off the tracepoint when the
 * first of those ends. So it goes on an event that is not inherited, and that outlasts its thread.
 */
static int open_holder(struct sampler *sampler)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT,
                                   .size = sizeof(attr),
                                   .config = sampler->attr.config,
                                   .disabled = true};

    array_each (descriptor, &sampler->descriptors) {
        int fd = perf_event_open(&attr, descriptor->tid, descriptor->cpu, -1, 0);

        if (fd >= 0) {
            sampler->holder_fd = fd;
            return 0;
        }
        if (errno != ESRCH)
            break;
    }
    return perf_event_explain(sampler->name, &attr, 0);
}

static int attach_program(struct sampler *sampler)
{
    bool is_tracepoint = sampler->attr.type == PERF_TYPE_TRACEPOINT;

    if (is_tracepoint && sampler->attr.inherit && open_holder(sampler))
        return -1;
    array_each (descriptor, &sampler->descriptors) {
        if (ioctl(sampler->holder_fd ?: descriptor->fd, PERF_EVENT_IOC_SET_BPF,
                  sampler_program(sampler)))
            return fail("cannot attach the BPF program to %s: %m%s", sampler->name,
                        errno == EACCES ? "; it reads past the event's last field" : "");
        /* There it belongs to the tracepoint, and would run once for each attachment. */
        if (is_tracepoint)
            break;
    }
    return 0;
}

static int open_relayed(struct sampler *sampler)
{
    struct perf_event_attr attr = relay_port_attr(&sampler->port, sampler->attr);

    array_each (cpu, &sampler->cpus) {
        int fd = perf_event_open(&attr, -1, *cpu, -1, 0);

        if (fd < 0)
            return perf_event_explain(sampler->name, &attr, -1);
        array_push(&sampler->descriptors, (struct descriptor){fd, *cpu, -1});
        if (relay_port_set(&sampler->port, *cpu, fd))
            return -1;
    }
    return 0;
}

int sampler_open(struct sampler *sampler, const struct target *target, const int_list *threads)
{
    int whole_cpu = -1;
    const int_list whole_cpus = {.items = &whole_cpu, .count = 1};
    struct perf_event_attr second = sampler->attr;

    if (sampler->is_relayed)
        return open_relayed(sampler);
    second.config = probe_event_second_id(sampler->probe_event);
    array_each (tid, target_is_tasks(target) ? threads : &whole_cpus) {
        for (size_t i = 0; i < sampler->cpus.count; i++) {
            if (open_one(sampler, sampler->attr, target, i, *tid) ||
                (second.config && open_one(sampler, second, target, i, *tid)))
                return -1;
        }
    }
    if (!sampler->descriptors.count && sampler->leader && sampler->encodings.count)
        return fail(
            "%s and its leader %s count on different kinds of core; take it out of the group",
            sampler->name, sampler->leader->name);
    if (!sampler->descriptors.count) {
        errno = ESRCH;
        return perf_event_explain(sampler->name, &sampler->attr, 0);
    }

    const inode_list *files = probe_event_files(sampler->probe_event);
    if (files && sampler->attr.inherit && target_is_tasks(target)) {
        anchors_open(&sampler->anchors, sampler->attr.config, files, target, threads);
        if (second.config)
            anchors_open(&sampler->anchors, second.config, files, target, threads);
    }
    return sampler_program(sampler) ? attach_program(sampler) : 0;
}

void sampler_close(struct sampler *sampler)
{
    array_each (descriptor, &sampler->descriptors) {
        if (sampler->is_relayed)
            relay_port_set(&sampler->port, descriptor->cpu, -1);
        close(descriptor->fd);
    }
    array_free(&sampler->descriptors);
    array_each (fd, &sampler->anchors)
        close(*fd);
    array_free(&sampler->anchors);
    if (sampler->holder_fd)
        close(sampler->holder_fd);
    sampler->holder_fd = 0;
}

static void *close_in_thread(void *sampler)
{
    sampler_close(sampler);
    return NULL;
}

void sampler_close_together(const sampler_list *samplers)
{
    pthread_t threads[MOST_CLOSING];

    for (size_t next = 0; next < samplers->count;) {
        size_t started = 0;

        for (; next < samplers->count && started < MOST_CLOSING; next++) {
            struct sampler *sampler = samplers->items[next];

            if (thread_start(&threads[started], "hookperf-close", close_in_thread, sampler))
                sampler_close(sampler);
            else
                started++;
        }
        while (started)
            pthread_join(threads[--started], NULL);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): a joiner has none of its own */
void sampler_destroy(struct sampler *sampler)
{
    array_each (joiner, &sampler->joiners)
        sampler_destroy(joiner);
    array_free(&sampler->joiners);
    free(sampler->sought.text);
    free(sampler->sought.name);
    sampler_close(sampler);
    relay_port_close(&sampler->port);
    probe_event_remove(sampler->probe_event);
    array_free(&sampler->cpus);
    array_free(&sampler->encodings);
    free(sampler->filter);
    free(sampler->awaited.path);
    *sampler = (struct sampler){.name = sampler->name};
}

static int fail_filter(const struct sampler *sampler, const struct event *event)
{
    AUTO_BUFFER struct buffer names = {0};

    array_each (field, &event->tracepoint->fields)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", field->name);
    return fail("the kernel refuses the filter '%s' for %s; write it like 'name == 1 && other ~ "
                "\"a*\"', with these fields: %s",
                sampler->filter, sampler->name, buffer_text(&names));
}

static char *filter_for_kernel(const char *filter, const struct event *event)
{
    AUTO_FREE char *translated = probe_filter_translate(filter, event->tracepoint);

    if (!translated)
        return NULL;
    return event_pairs_hits(event) ? definition_filter(translated) : xstrdup(translated);
}

int sampler_connect(const struct sampler *sampler, const ring_list *rings, struct event_set *events,
                    struct event *event)
{
    AUTO_FREE char *filter = sampler->filter ? filter_for_kernel(sampler->filter, event) : NULL;

    if (sampler->filter && !filter)
        return -1;
    array_each (descriptor, &sampler->descriptors) {
        int fd = descriptor->fd;
        uint64_t id;

        array_each (ring, rings) {
            if (ring->cpu == descriptor->cpu && ring->fd != fd &&
                ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
                return fail_errno("cannot connect %s to the ring buffer", sampler->name);
        }
        if (filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter))
            return fail_filter(sampler, event);
        if (ioctl(fd, PERF_EVENT_IOC_ID, &id))
            return fail_errno("cannot read the id of %s", sampler->name);
        event_set_add_id(events, event, id);
    }
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
void sampler_enable(const struct sampler *sampler, bool enabled)
{
    array_each (joiner, &sampler->joiners)
        sampler_enable(joiner, enabled);
    /* The members of a group follow their leader. */
    if (sampler->leader)
        return;
    array_each (descriptor, &sampler->descriptors)
        ioctl(descriptor->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

struct reading {
    uint64_t value, id, lost;
};

/* With `cpu` at -1, on all of them. What the kernel does not give is zero. */
static struct reading read_total(const struct sampler *sampler, int cpu)
{
    struct reading total = {0};

    array_each (descriptor, &sampler->descriptors) {
        struct reading own = {0};

        if ((cpu < 0 || descriptor->cpu == cpu) && read(descriptor->fd, &own, sizeof(own)) > 0) {
            total.value += own.value;
            total.lost += own.lost;
        }
    }
    return total;
}

uint64_t sampler_count(const struct sampler *sampler)
{
    return read_total(sampler, -1).value;
}

uint64_t sampler_lost(const struct sampler *sampler, int cpu)
{
    uint64_t lost = read_total(sampler, cpu).lost;

    array_each (joiner, &sampler->joiners)
        lost += read_total(joiner, cpu).lost;
    return lost;
}
