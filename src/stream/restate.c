#include "stream/encode.h"

/* A mark for a process that is waiting for its ancestors to be restated. */
static char waiting;

static bool has_mapping(const struct space *space, const struct mapping *mapping)
{
    const struct mapping *found = space_find(space, mapping->start);

    return found && memcmp(found, mapping, sizeof(*mapping)) == 0;
}

static bool has_all_of(const struct space *space, const struct space *other)
{
    space_each (mapping, other) {
        if (!has_mapping(space, mapping))
            return false;
    }
    return true;
}

/* `inherited` has those that the reader knows already, and may be NULL. */
static void restate_space(const struct encoder *encoder, int pid, const struct space *space,
                          const struct space *inherited)
{
    space_each (mapping, space) {
        if (!has_mapping(inherited, mapping))
            encode_mapping(encoder, pid, mapping);
    }
}

static void restate_name(const struct encoder *encoder, const struct task *task)
{
    if (task->named)
        encode_comm(encoder, task->pid, task->tid, task->comm);
}

/* A server's workers need not each repeat its mappings. `parent` is NULL unless it is restated. */
static void restate_process(const struct encoder *encoder, const struct task *leader,
                            const struct task *parent)
{
    const struct space *space = leader->space;
    bool is_same = parent && parent->space->version == space->version;
    bool inherits = is_same || (parent && has_all_of(space, parent->space));

    if (inherits)
        encode_inheriting_fork(encoder, leader->pid, leader->ppid);
    else
        encode_fork(encoder, leader->pid, leader->tid, leader->ppid, leader->ppid);
    restate_name(encoder, leader);
    if (!is_same)
        restate_space(encoder, leader->pid, space, inherits ? parent->space : NULL);
}

static const struct task *live_parent(const struct tasks *tasks, const struct task *leader)
{
    const struct task *parent = leader->ppid > 0 ? tasks_find(tasks, leader->ppid) : NULL;

    return parent && parent->pid == parent->tid && !parent->exited ? parent : NULL;
}

/* Restates a process after its ancestors, and enters them all in `restated`, by pid. */
static void restate_lineage(const struct encoder *encoder, const struct tasks *tasks,
                            const struct task *leader, struct table *restated)
{
    AUTO_ARRAY ARRAY(const struct task *) lineage = {0};

    for (; leader && !table_get(restated, leader->tid); leader = live_parent(tasks, leader)) {
        table_put(restated, leader->tid, &waiting);
        array_push(&lineage, leader);
    }
    while (lineage.count) {
        leader = lineage.items[--lineage.count];

        /* It can still be waiting: pids are used again, so parents can form a circle. */
        const struct task *parent = live_parent(tasks, leader);
        restate_process(encoder, leader,
                        parent && table_get(restated, parent->tid) == parent ? parent : NULL);
        table_put(restated, leader->tid, (void *)leader);
    }
}

void restate_tasks(const struct encoder *encoder, const struct tasks *tasks)
{
    struct table restated = {0};

    restate_space(encoder, KERNEL_PID, tasks->kernel, NULL);
    table_each (slot, &tasks->cgroups)
        encode_cgroup(encoder, slot->key, slot->value);
    table_each (slot, &tasks->by_tid) {
        const struct task *task = slot->value;
        const struct task *leader = tasks_find(tasks, task->pid);

        if (task->exited || task->pid <= 0 || !leader)
            continue;
        /* A process goes before its threads, also when its first thread has exited. */
        restate_lineage(encoder, tasks, leader, &restated);
        if (task != leader) {
            encode_fork(encoder, task->pid, task->tid, task->pid, task->pid);
            restate_name(encoder, task);
        }
    }
    table_free(&restated);
}
