#include "bpf/load/relay.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/syscalls.h"
#include "base/text.h"
#include "bpf/load/carrier.h"
#include "bpf/load/relay_state.h"
#include "bpf/load/task_layout.h"
#include "probe/abi.h"

struct relay {
    uint64_t id;          /* of its tracepoint; or zero, */
    const char *syscalls; /* and then this is "sys_enter" or "sys_exit" */
    struct hp_object *object;
    int carriers[2];
};

static int map_of(const struct relay *relay, const char *name)
{
    return bpf_object__find_map_fd_by_name(relay->object->bpf, name);
}

static int program_of(const struct relay *relay, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(relay->object->bpf, name));
}

static int load(struct relay *relay, const struct tracker *tracker)
{
    const struct bpf_object *bpf = relay->object->bpf;
    uint32_t slots = relay->syscalls ? HP_MOST_SYSCALLS : 1, cpus = libbpf_num_possible_cpus();
    const struct relay_settings settings = {
        .is_for_syscalls = relay->syscalls != NULL,
        .cpu_count = cpus,
        .compat_offset = task_layout()->compat,
        .compat_flag = ABI_COMPAT_FLAG,
    };

    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "filters"), slots);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "layouts"), slots);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "passed_over"), slots);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "outputs"), slots * cpus);
    if (tracker_share(tracker, relay->object) || object_load(relay->object))
        return -1;
    memcpy(object_variables(relay->object), &settings, sizeof(settings));
    return 0;
}

static int attach(struct relay *relay, struct skips *skips, const struct target *target,
                  const struct tracepoint *tracepoint)
{
    const int programs[] = {program_of(relay, "ask"), program_of(relay, "send")};

    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        relay->carriers[i] = relay->syscalls
                                 ? carrier_open_syscalls(relay->syscalls, target, programs[i])
                                 : carrier_open(tracepoint, target, programs[i]);
        if (relay->carriers[i] < 0)
            return -1;
    }
    return skips_watch_tracepoint(skips, relay->object, tracepoint, programs[0], false);
}

static void relay_close(struct relay *relay, struct skips *skips)
{
    skips_forget(skips, relay->object);
    close_indirect(&relay->carriers[0]);
    close_indirect(&relay->carriers[1]);
    object_free(relay->object);
}

/* The copy of what the argument NAME points to is the field __NAME_val. */
static void find_argument(const struct tracepoint *tracepoint, const struct hp_field *copy,
                          struct relay_varying *varying)
{
    AUTO_FREE char *as_buffer = xformat("__print_dynamic_array(%s", copy->name);

    varying->is_buffer = strstr(tracepoint->format, as_buffer) != NULL;
    array_each (field, &tracepoint->fields) {
        AUTO_FREE char *name = xformat("__%s_val", field->name);

        if (strcmp(name, copy->name) == 0)
            varying->argument = field->offset;
    }
}

static struct relay_layout layout_of(const struct relay_request *request)
{
    struct relay_layout layout = {.period = request->period, .id = request->tracepoint->id};

    array_each (field, &request->tracepoint->fields) {
        layout.size = MAX(layout.size, field->offset + field->size);
        if (field->place < HP_FIELD_DYNAMIC || layout.varying_count == RELAY_MOST_VARYING)
            continue;

        struct relay_varying *varying = &layout.varying[layout.varying_count++];
        varying->offset = field->offset;
        varying->is_relative = field->place == HP_FIELD_RELATIVE;
        find_argument(request->tracepoint, field, varying);
    }
    return layout;
}

static int plug_in(const struct relay *relay, const struct relay_request *request, uint32_t slot,
                   struct relay_port *port)
{
    struct relay_layout layout = layout_of(request);

    if (relay->syscalls)
        layout.size = MAX(layout.size, 2 * sizeof(uint64_t)); /* the relay uses the padding */
    if (bpf_map_update_elem(map_of(relay, "layouts"), &slot, &layout, BPF_ANY) ||
        bpf_map_update_elem(map_of(relay, "filters"), &slot, &request->filter_fd, BPF_ANY))
        return fail_errno("cannot put the filter of %s in its place", request->tracepoint->name);
    *port = (struct relay_port){
        .filters_fd = fcntl(map_of(relay, "filters"), F_DUPFD_CLOEXEC, 0),
        .outputs_fd = fcntl(map_of(relay, "outputs"), F_DUPFD_CLOEXEC, 0),
        .slot = slot,
        .first_output = slot * libbpf_num_possible_cpus(),
        .is_for_syscall = relay->syscalls != NULL,
    };
    return 0;
}

int relays_connect(relay_list *relays, struct skips *skips, const struct target *target,
                   const struct relay_request *request, struct relay_port *port)
{
    const struct tracepoint *tracepoint = request->tracepoint;
    int number = syscall_of_tracepoint(tracepoint->system, tracepoint->name);
    uint32_t slot = MAX(number, 0), filter_id;
    struct relay wanted = {.id = number < 0 ? tracepoint->id : 0, .carriers = {-1, -1}};

    if (number >= 0)
        wanted.syscalls = starts_with(tracepoint->name, "sys_exit") ? "sys_exit" : "sys_enter";
    array_each (relay, relays) {
        if (relay->id == wanted.id && strcmp(relay->syscalls ?: "", wanted.syscalls ?: "") == 0 &&
            bpf_map_lookup_elem(map_of(relay, "filters"), &slot, &filter_id))
            return plug_in(relay, request, slot, port);
    }
    wanted.object = object_open_embedded("src/bpf/load/relay.bpf.o");
    if (!wanted.object || load(&wanted, skips->tracker) ||
        attach(&wanted, skips, target, tracepoint)) {
        relay_close(&wanted, skips);
        return -1;
    }
    array_push(relays, wanted);
    return plug_in(&wanted, request, slot, port);
}

void relays_free(relay_list *relays, struct skips *skips)
{
    array_each (relay, relays)
        relay_close(relay, skips);
    array_free(relays);
}
