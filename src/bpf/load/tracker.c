#include "bpf/load/tracker.h"

#include <bpf/bpf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/log.h"
#include "bpf/load/task_layout.h"
#include "bpf/load/tracker_state.h"
#include "types/kernel.h"

/* Allocated up front, since older kernels allow nothing else in a sampling program. */
#define MAX_TASKS 65536

struct tracker {
    const struct target *target;
    struct hp_object *object;
    volatile struct tracker_state *state;
};

static struct bpf_map *find_map(const struct tracker *tracker, const char *name)
{
    return bpf_object__find_map_by_name(tracker->object->bpf, name);
}

static int update(const struct tracker *tracker, const char *map, uint32_t key, const void *value)
{
    return bpf_map_update_elem(bpf_map__fd(find_map(tracker, map)), &key, value, BPF_ANY);
}

static int load(struct tracker *tracker)
{
    bool follows_tasks = target_is_tasks(tracker->target);
    int pid_offset = follows_tasks ? task_layout()->pid : 0;
    struct bpf_program *program;
    struct bpf_map *map;

    if (follows_tasks && !pid_offset)
        return fail("cannot find a task's id in " KERNEL_BTF
                    "; the kernel needs CONFIG_DEBUG_INFO_BTF");
    tracker->object = object_open_embedded("src/bpf/load/tracker.bpf.o");
    if (!tracker->object)
        return -1;
    bpf_object__for_each_program (program, tracker->object->bpf)
        bpf_program__set_autoload(program, follows_tasks);
    bpf_object__for_each_map (map, tracker->object->bpf)
        bpf_map__set_autocreate(map, true);
    if (follows_tasks)
        bpf_map__set_max_entries(find_map(tracker, "hp_target_tasks"), MAX_TASKS);
    if (object_load(tracker->object))
        return -1;
    tracker->state = object_variables(tracker->object);
    tracker->state->pid_offset = pid_offset;
    /* A tracepoint calls its users in order of arrival, and these must precede the scripts'. */
    return object_attach(tracker->object, tracker->target, false);
}

struct tracker *tracker_new(const struct target *target)
{
    struct tracker *tracker = xzalloc(sizeof(*tracker));

    tracker->target = target;
    if (load(tracker) == 0)
        return tracker;
    fail_within("hp_is_target()");
    tracker_free(tracker);
    return NULL;
}

void tracker_free(struct tracker *tracker)
{
    if (tracker)
        object_free(tracker->object);
    free(tracker);
}

int tracker_share(const struct tracker *tracker, struct hp_object *object)
{
    struct bpf_map *map;

    bpf_object__for_each_map (map, object->bpf) {
        if (!object_map_is_shared(map))
            continue;

        const struct bpf_map *own = find_map(tracker, bpf_map__name(map));
        if (!own)
            return fail("map '%s': names that start with hp_target_ are hookperf's; rename it",
                        bpf_map__name(map));
        if (bpf_map__reuse_fd(map, bpf_map__fd(own)))
            return fail_errno("cannot share map '%s'", bpf_map__name(map));
    }
    return 0;
}

struct target_maps tracker_maps(const struct tracker *tracker)
{
    return (struct target_maps){
        .scope = bpf_map__fd(find_map(tracker, "hp_target_scope")),
        .tasks = bpf_map__fd(find_map(tracker, "hp_target_tasks")),
        .group = bpf_map__fd(find_map(tracker, "hp_target_group")),
        .verdict = bpf_map__fd(find_map(tracker, "hp_target_verdict")),
    };
}

static int seed_with(const struct tracker *tracker, struct hp_object *seed, bool with_descendants)
{
    struct bpf_map *wanted = bpf_object__find_map_by_name(seed->bpf, "wanted");
    AUTO_BUFFER struct buffer output = {0};

    bpf_map__set_max_entries(wanted, MAX_TASKS);
    bpf_map__set_autocreate(bpf_object__find_map_by_name(seed->bpf, "hp_target_tasks"), true);
    if (tracker_share(tracker, seed) || object_load(seed))
        return -1;
    /* A running target can start threads between being listed and being added: look twice. */
    for (int passes = 2; passes > 0; passes--) {
        AUTO_ARRAY int_list threads = target_threads(tracker->target, with_descendants);

        array_each (tid, &threads)
            tracker->state->missed +=
                bpf_map_update_elem(bpf_map__fd(wanted), tid, &(uint8_t){1}, BPF_ANY) != 0;
        if (object_walk(seed, &output))
            return -1;
    }
    return 0;
}

/* Only the kernel knows a thread's id in the first PID namespace, so a program adds them. */
static int add_running_tasks(const struct tracker *tracker, bool with_descendants)
{
    struct hp_object *seed = object_open_embedded("src/bpf/load/seed.bpf.o");

    if (!seed)
        return -1;

    int result = seed_with(tracker, seed, with_descendants);
    object_free(seed);
    return result;
}

static int await_exec(const struct tracker *tracker)
{
    struct stat namespace;

    if (stat("/proc/self/ns/pid", &namespace))
        return fail_errno("cannot find hookperf's PID namespace");
    /* The kernel's own form of a device's number. */
    tracker->state->namespace_device = major(namespace.st_dev) << 20 | minor(namespace.st_dev);
    tracker->state->namespace_inode = namespace.st_ino;
    tracker->state->held_tid = tracker->target->workload;
    return 0;
}

static int set_scope(const struct tracker *tracker, enum scope scope)
{
    int slots = libbpf_num_possible_cpus();
    AUTO_FREE uint64_t *by_cpu = xzalloc(MAX(slots, 1) * sizeof(*by_cpu));

    array_each (cpu, &tracker->target->cpus) {
        if (*cpu < slots)
            by_cpu[*cpu] = scope;
    }
    if (slots < 1 || update(tracker, "hp_target_scope", 0, by_cpu))
        return fail_errno("hp_is_target(): cannot choose the CPUs");
    return 0;
}

int tracker_start(struct tracker *tracker, bool late)
{
    const struct target *target = tracker->target;

    if (target->cgroup_path) {
        if (update(tracker, "hp_target_group", 0, &target->cgroup_fd))
            return fail("hp_is_target() cannot follow %s: %m; it needs a cgroup2 directory",
                        target->cgroup_path);
        return set_scope(tracker, SCOPE_CGROUP);
    }
    if (!target_is_tasks(target))
        return set_scope(tracker, SCOPE_ALL);

    tracker->state->inherit = target->inherit;
    if (target->workload && !late ? await_exec(tracker)
                                  : add_running_tasks(tracker, late && target->inherit))
        return fail_within("hp_is_target()");
    return set_scope(tracker, SCOPE_TASKS);
}

void tracker_stop(struct tracker *tracker)
{
    set_scope(tracker, SCOPE_NONE);
    object_detach(tracker->object);
    if (tracker->state->missed)
        log_notice("hp_is_target() missed %llu tasks: it follows at most %d at a time",
                   tracker->state->missed, MAX_TASKS);
    tracker->state->missed = 0;
}
