#include "bpf/load/carrier.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "capture/perf_event.h"
#include "events/tracepoints.h"

struct perf_event_attr carrier_attr(uint64_t tracepoint_id)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_TRACEPOINT,
        .size = sizeof(struct perf_event_attr),
        .config = tracepoint_id,
        .sample_period = 1,
        .disabled = true,
    };
}

int carrier_open(const struct tracepoint *tracepoint, const struct target *target, int program)
{
    AUTO_FREE char *name = xformat("%s:%s", tracepoint->system, tracepoint->name);
    struct perf_event_attr attr = carrier_attr(tracepoint->id);
    int fd = perf_event_open(&attr, -1, target->online_cpus.items[0], -1, 0);

    if (fd < 0)
        return perf_event_explain(name, &attr, -1);
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) == 0)
        return fd;
    if (errno == E2BIG)
        fail("%s has the kernel's limit of %d programs; let one hook serve several events", name,
             MOST_PROGRAMS_ON_EVENT);
    else
        fail("cannot attach the BPF program to %s: %m%s", name,
             errno == EACCES ? "; it reads past the event's last field" : "");
    close(fd);
    return -1;
}

int carrier_open_syscalls(const char *name, const struct target *target, int program)
{
    AUTO_ARRAY tracepoint_list found = {0};

    if (tracepoints_find("raw_syscalls", name, &found))
        return -1;

    int fd = carrier_open(found.items[0], target, program);
    tracepoint_free(found.items[0]);
    return fd;
}
