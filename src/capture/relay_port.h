/* A sampler's end of a relay, which bpf/load/relay.h explains. */
#pragma once

#include <linux/perf_event.h>

#include "stream/tracepoint.h"

struct relay_request {
    const struct tracepoint *tracepoint;
    int filter_fd;
    uint64_t period; /* of the samples that the filter keeps */
};

/* A zeroed one is not connected. */
struct relay_port {
    int filters_fd, outputs_fd;
    uint32_t slot, first_output; /* its places in those */
    bool is_for_syscall;
};

/* That of the event which takes the copies, for a sampler that has `attr`. It is for a whole CPU. */
struct perf_event_attr relay_port_attr(const struct relay_port *port, struct perf_event_attr attr);
/* With a descriptor of -1, it takes that CPU's event away. */
int relay_port_set(const struct relay_port *port, int cpu, int fd);
void relay_port_close(struct relay_port *port);
