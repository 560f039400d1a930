#include "stream/encode.h"

static void restate_space(const struct encoder *encoder, int pid, const struct space *space)
{
    array_each (mapping, &space->mappings)
        encode_mapping(encoder, pid, mapping);
}

static void restate_task(const struct encoder *encoder, const struct task *task, int parent)
{
    encode_fork(encoder, task->pid, task->tid, parent, parent);
    if (task->named)
        encode_comm(encoder, task->pid, task->tid, task->comm);
}

void restate_tasks(const struct encoder *encoder, const struct tasks *tasks)
{
    struct table restated = {0}; /* processes, by pid */

    restate_space(encoder, KERNEL_PID, tasks->kernel);
    table_each (slot, &tasks->by_tid) {
        const struct task *task = slot->value;
        const struct task *leader = tasks_find(tasks, task->pid);

        if (task->exited || task->pid <= 0 || !leader)
            continue;
        /* A process goes before its threads, also when its first thread has exited. */
        if (!table_get(&restated, task->pid)) {
            table_put(&restated, task->pid, slot);
            restate_task(encoder, leader, leader->ppid);
            restate_space(encoder, task->pid, task->space);
        }
        if (task != leader)
            restate_task(encoder, task, task->pid);
    }
    table_free(&restated);
}
