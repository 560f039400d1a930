#include "capture/counter.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"
#include "capture/perf_event.h"

void counter_choose_cpus(struct counter *counter, const struct target *target,
                         const int_list *supported)
{
    array_each (cpu, &target->cpus) {
        if (!supported->count || int_list_has(supported, *cpu))
            array_push(&counter->cpus, *cpu);
    }
}

static int leader_fd(const struct counter *leader, int cpu, int tid)
{
    array_each (descriptor, &leader->descriptors) {
        if (descriptor->cpu == cpu && descriptor->tid == tid)
            return descriptor->fd;
    }
    return -1;
}

static int open_one(struct counter *counter, const struct target *target, int cpu, int tid)
{
    int group = counter->leader ? leader_fd(counter->leader, cpu, tid) : -1;

    if (counter->leader && group < 0)
        return 0;

    int fd = target->cgroup_path ? perf_event_open(&counter->attr, target->cgroup_fd, cpu, group,
                                                   PERF_FLAG_PID_CGROUP)
                                 : perf_event_open(&counter->attr, tid, cpu, group, 0);
    if (fd < 0 && errno == ENOENT && target->cgroup_path &&
        counter->attr.type == PERF_TYPE_SOFTWARE)
        return fail("-G: perf events are not yet enabled in %s; enable any controller above it: "
                    "echo +pids > %s/../cgroup.subtree_control",
                    target->cgroup_path, target->cgroup_path);
    if (fd < 0)
        return errno == ESRCH ? 0 : perf_event_explain(counter->name, &counter->attr, tid);
    array_push(&counter->descriptors, (struct descriptor){fd, cpu, tid});
    return 0;
}

static int attach_program(const struct counter *counter)
{
    array_each (descriptor, &counter->descriptors) {
        if (ioctl(descriptor->fd, PERF_EVENT_IOC_SET_BPF, counter->program_fd))
            return fail("cannot attach the BPF program to %s: %m%s", counter->name,
                        errno == EACCES ? "; it reads past the event's last field" : "");
        /* There it belongs to the tracepoint, and would run once for each attachment. */
        if (counter->attr.type == PERF_TYPE_TRACEPOINT)
            break;
    }
    return 0;
}

int counter_open(struct counter *counter, const struct target *target, const int_list *threads)
{
    int whole_cpu = -1;
    const int_list whole_cpus = {.items = &whole_cpu, .count = 1};

    array_each (tid, target_is_tasks(target) ? threads : &whole_cpus) {
        array_each (cpu, &counter->cpus) {
            if (open_one(counter, target, *cpu, *tid))
                return -1;
        }
    }
    if (!counter->descriptors.count) {
        errno = ESRCH;
        return perf_event_explain(counter->name, &counter->attr, 0);
    }
    return counter->program_fd ? attach_program(counter) : 0;
}

void counter_close(struct counter *counter)
{
    array_each (descriptor, &counter->descriptors)
        close(descriptor->fd);
    array_free(&counter->descriptors);
}

void counter_destroy(struct counter *counter)
{
    counter_close(counter);
    probe_event_remove(counter->probe_event);
    array_free(&counter->cpus);
    free(counter->filter);
    *counter = (struct counter){.name = counter->name};
}

static int fail_filter(const struct counter *counter, const struct event *event)
{
    AUTO_BUFFER struct buffer names = {0};

    array_each (field, &event->tracepoint->fields)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", field->name);
    return fail("the kernel refuses the filter '%s' for %s; write it like 'name == 1 && other ~ "
                "\"a*\"', with these fields: %s",
                counter->filter, counter->name, buffer_text(&names));
}

int counter_connect(const struct counter *counter, const ring_list *rings, struct event_set *events,
                    struct event *event)
{
    array_each (descriptor, &counter->descriptors) {
        int fd = descriptor->fd;
        uint64_t id;

        array_each (ring, rings) {
            if (ring->cpu == descriptor->cpu && ring->fd != fd &&
                ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
                return fail_errno("cannot connect %s to the ring buffer", counter->name);
        }
        if (counter->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, counter->filter))
            return fail_filter(counter, event);
        if (ioctl(fd, PERF_EVENT_IOC_ID, &id))
            return fail_errno("cannot read the id of %s", counter->name);
        event_set_add_id(events, event, id);
    }
    return 0;
}

void counter_enable(const struct counter *counter, bool enabled)
{
    /* The members of a group follow their leader. */
    if (counter->leader)
        return;
    array_each (descriptor, &counter->descriptors)
        ioctl(descriptor->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t counter_lost(const struct counter *counter, int cpu)
{
    uint64_t total = 0;

    array_each (descriptor, &counter->descriptors) {
        struct {
            uint64_t value, id, lost;
        } reading;

        if (descriptor->cpu == cpu &&
            read(descriptor->fd, &reading, sizeof(reading)) == sizeof(reading))
            total += reading.lost;
    }
    return total;
}
