#include "stream/tasks.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "stream/decode.h"
#include "stream/remapped_text.h"

static void task_free(struct task *task)
{
    space_release(task->space);
    free(task);
}

static void task_rename(struct task *task, const char *comm)
{
    snprintf(task->comm, sizeof(task->comm), "%s", comm);
    task->named = true;
}

static struct task *find(const struct tasks *tasks, int tid)
{
    return table_get(&tasks->by_tid, (uint32_t)tid);
}

/* Replaces any earlier holder of the id. Exited tasks belong to the ring, not to the table. */
static struct task *add(struct tasks *tasks, int pid, int tid, struct space *space)
{
    struct task *earlier = find(tasks, tid);
    struct task *task = xzalloc(sizeof(*task));

    if (earlier && !earlier->exited)
        task_free(earlier);
    *task = (struct task){.pid = pid, .tid = tid, .ppid = -1, .space = space};
    table_put(&tasks->by_tid, (uint32_t)tid, task);
    return task;
}

static struct task *add_process(struct tasks *tasks, int pid, int ppid,
                                const struct space *inherited)
{
    struct task *task = add(tasks, pid, pid, space_new(inherited));

    task->space->process.pid = pid;
    task->space->process.ppid = task->ppid = ppid;
    return task;
}

static struct task *find_or_add_leader(struct tasks *tasks, int pid)
{
    struct task *leader = find(tasks, pid);

    return leader && leader->pid == pid ? leader : add_process(tasks, pid, -1, NULL);
}

static struct task *add_thread(struct tasks *tasks, int pid, int tid)
{
    const struct task *leader = find_or_add_leader(tasks, pid);
    struct task *task = add(tasks, pid, tid, space_share(leader->space));

    task->ppid = leader->ppid;
    return task;
}

static struct task *find_or_add(struct tasks *tasks, int pid, int tid)
{
    struct task *task = find(tasks, tid);

    if (task && task->pid == pid)
        return task;
    return pid == tid ? find_or_add_leader(tasks, pid) : add_thread(tasks, pid, tid);
}

struct tasks *tasks_new(struct dso_set *dsos)
{
    struct tasks *tasks = xzalloc(sizeof(*tasks));

    tasks->dsos = dsos;
    tasks->kernel = space_new(NULL);
    tasks->exited = xzalloc(EXITED_TASKS_KEPT * sizeof(struct task *));
    task_rename(find_or_add_leader(tasks, 0), "swapper");
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    table_each (slot, &tasks->by_tid) {
        struct task *task = slot->value;

        if (!task->exited)
            task_free(task);
    }
    for (size_t i = tasks->forgotten; i < tasks->exits; i++)
        task_free(tasks->exited[i % EXITED_TASKS_KEPT]);
    free(tasks->exited);
    table_free(&tasks->by_tid);
    table_free_values(&tasks->cgroups);
    space_release(tasks->kernel);
    free(tasks);
}

static void apply_fork(struct tasks *tasks, const struct task_record *record)
{
    const struct task *found = find(tasks, record->ptid);
    const struct task parent = found ? *found : (struct task){0};
    struct task *child;

    if (record->pid != record->tid) {
        child = add_thread(tasks, record->pid, record->tid);
    } else {
        bool inherits = !(record->header.misc & PERF_RECORD_MISC_FORK_EXEC);

        child = add_process(tasks, record->pid, record->ppid, inherits ? parent.space : NULL);
    }
    if (parent.named)
        task_rename(child, parent.comm);
}

static void apply_comm(struct tasks *tasks, const struct comm_record *record, const char *comm)
{
    struct task *task = find_or_add(tasks, record->pid, record->tid);

    /* A new task, because an exec by another thread takes over the id of the exited leader. */
    if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        struct space *previous = space_share(task->space);

        space_release(previous->before_exec);
        previous->before_exec = NULL;
        task = add_process(tasks, record->pid, task->ppid, NULL);
        task->space->before_exec = previous;
    }
    task_rename(task, comm);
}

static void forget_oldest_exited(struct tasks *tasks)
{
    struct task *oldest = tasks->exited[tasks->forgotten++ % EXITED_TASKS_KEPT];

    tasks->exited_mappings -= oldest->exit_weight;
    if (find(tasks, oldest->tid) != oldest) {
        task_free(oldest);
    } else if (oldest->pid == oldest->tid && oldest->space->users > 1) {
        /* A leader that left before its threads stands for their mappings: back to the table. */
        oldest->exited = false;
    } else {
        table_remove(&tasks->by_tid, (uint32_t)oldest->tid);
        task_free(oldest);
    }
}

static void apply_exit(struct tasks *tasks, const struct task_record *record)
{
    struct task *task = find(tasks, record->tid);

    if (!task || task->exited)
        return;

    const struct space *space = task->space, *earlier = space->before_exec;
    while (tasks->exits - tasks->forgotten == EXITED_TASKS_KEPT ||
           tasks->exited_mappings > EXITED_MAPPINGS_KEPT)
        forget_oldest_exited(tasks);
    task->exited = true;
    task->exit_weight =
        task->pid == task->tid ? space->changes + (earlier ? earlier->changes : 0) : 0;
    tasks->exited_mappings += task->exit_weight;
    tasks->exited[tasks->exits++ % EXITED_TASKS_KEPT] = task;
}

static struct mapping mapping_from(const struct tasks *tasks, const struct mmap_record *record,
                                   struct dso dso)
{
    struct mapping mapping = {
        .start = record->start,
        .end = record->start + MIN(record->length, UINT64_MAX - record->start),
        .offset = record->offset,
    };

    dso.kernel = record_in_kernel(&record->header);
    if (dso.kernel && starts_with(dso.path, KERNEL_DSO_NAME)) {
        /* The name ends with a symbol, whose address stands in for the offset. */
        dso.anchor = ends_with(dso.path, "_stext") ? "_stext" : "_text";
        dso.anchor_address = record->offset;
        dso.path = KERNEL_DSO_NAME;
        mapping.offset = mapping.start;
    }
    mapping.dso = dso_set_intern(tasks->dsos, &dso);
    return mapping;
}

static void identify(const struct mmap2_record *record, struct dso *dso)
{
    if (record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        dso->build_id = build_id_from(record->build_id, record->build_id_size);
    } else {
        dso->inode = record->inode;
        dso->generation = record->inode_generation;
    }
}

bool tasks_mapping(const struct tasks *tasks, const struct record *record, struct mapping *mapping)
{
    bool second = record->type == PERF_RECORD_MMAP2;
    size_t fixed_size = second ? sizeof(struct mmap2_record) : sizeof(struct mmap_record);
    struct dso dso = {.path = (char *)record_text(record, fixed_size)};

    if (!dso.path)
        return false;
    if (second)
        identify((const void *)record, &dso);
    *mapping = mapping_from(tasks, (const void *)record, dso);
    return true;
}

static void apply_mapping(struct tasks *tasks, int pid, struct mapping mapping)
{
    const struct dso *dso = mapping.dso;
    struct space *space = dso->kernel ? tasks->kernel : find_or_add_leader(tasks, pid)->space;

    space_map_keeping_text(space, mapping);
    if (path_is_jitdump(dso->path)) {
        space->process.jitdump = dso;
        space->process.jitdump_offset = mapping.offset;
    }
}

static void apply_ksymbol(struct tasks *tasks, const struct ksymbol_record *record)
{
    struct dso dso = {.path = (char *)record->name, .ksymbol_type = record->type, .kernel = true};
    struct mapping mapping = {.start = record->start, .end = record->start + record->length};

    if (!(record->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
        mapping.dso = dso_set_intern(tasks->dsos, &dso);
    space_map(tasks->kernel, mapping);
}

static void apply_cgroup(struct tasks *tasks, const struct cgroup_record *record)
{
    free(table_get(&tasks->cgroups, record->id));
    table_put(&tasks->cgroups, record->id, xstrdup(record->path));
}

int tasks_apply(struct tasks *tasks, const struct record *record)
{
    const void *body = record;
    struct mapping mapping;

    if (record_check(NULL, record))
        return -1;
    if (record->type == PERF_RECORD_FORK)
        apply_fork(tasks, body);
    else if (record->type == PERF_RECORD_EXIT)
        apply_exit(tasks, body);
    else if (record->type == PERF_RECORD_COMM)
        apply_comm(tasks, body, ((const struct comm_record *)body)->comm);
    else if (record->type == PERF_RECORD_KSYMBOL)
        apply_ksymbol(tasks, body);
    else if (record->type == PERF_RECORD_CGROUP)
        apply_cgroup(tasks, body);
    else if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
             tasks_mapping(tasks, record, &mapping))
        apply_mapping(tasks, ((const struct mmap_record *)body)->pid, mapping);
    return 0;
}

const struct space *tasks_space(const struct tasks *tasks, int pid)
{
    const struct task *task = find(tasks, pid);

    return task ? task->space : NULL;
}
