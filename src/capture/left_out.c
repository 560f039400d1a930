#include "capture/left_out.h"

#include "base/log.h"

/* The kernel takes the events away between the exec's record and that of the first mapping. */
static bool has_left_at_exec(const struct task *task)
{
    return task->pid == task->tid && task->space->before_exec && !task->space->mappings;
}

void left_out_explain_execs(struct privileged_execs *execs, const struct target *target,
                            const struct tasks *tasks)
{
    if (!target_is_tasks(target))
        return;
    for (size_t i = MAX(execs->exits_seen, tasks->forgotten); i < tasks->exits; i++) {
        const struct task *task = tasks->exited[i % EXITED_TASKS_KEPT];
        uint64_t program = hash_bytes(0, task->comm, strlen(task->comm));

        if (!has_left_at_exec(task) || table_get(&execs->told, program))
            continue;
        log_notice("%s (%d) and its children are not recorded: the kernel stops following a task "
                   "that runs a setuid, setgid or unreadable program, or gains capabilities; as "
                   "root or with CAP_PERFMON, use -a, or -p once it has started",
                   task->comm, task->pid);
        table_put(&execs->told, program, execs);
    }
    execs->exits_seen = tasks->exits;
}
