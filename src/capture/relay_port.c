#include "capture/relay_port.h"

#include <bpf/bpf.h>
#include <unistd.h>

struct perf_event_attr relay_port_attr(const struct relay_port *port, struct perf_event_attr attr)
{
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_BPF_OUTPUT;
    /* The relay itself waits for the workload's exec, and follows its children. */
    attr.disabled = !attr.enable_on_exec;
    attr.enable_on_exec = attr.inherit = false;
    attr.exclude_callchain_kernel |= port->is_for_syscall;
    return attr;
}

int relay_port_set(const struct relay_port *port, int cpu, int fd)
{
    uint32_t index = port->first_output + cpu;

    if (fd < 0)
        return bpf_map_delete_elem(port->outputs_fd, &index);
    return bpf_map_update_elem(port->outputs_fd, &index, &fd, BPF_ANY)
               ? fail_errno("cannot connect a filter to its event")
               : 0;
}

void relay_port_close(struct relay_port *port)
{
    if (!port->filters_fd)
        return;
    bpf_map_delete_elem(port->filters_fd, &port->slot);
    close(port->filters_fd);
    close(port->outputs_fd);
    *port = (struct relay_port){0};
}
