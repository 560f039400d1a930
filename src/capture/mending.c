#include "capture/mending.h"

#include "base/clock.h"
#include "base/log.h"
#include "capture/existing.h"
#include "capture/proc.h"

#define NO_THREAD (-1)

/* How what /proc says of a process compares with what the stream has said. */
struct comparison {
    bool has_files, shares_a_file, conflicts, adds;
};

static void add_stop(struct mending *mending, uint64_t time)
{
    uint64_t latest =
        mending->stops.count ? mending->stops.items[mending->stops.count - 1] : mending->horizon;

    array_push(&mending->stops, MAX(time, latest));
}

static bool is_stop_due(const struct mending *mending)
{
    return mending->stops.count && mending->stops.items[0] < mending->held_horizon;
}

static void set_horizon(struct mending *mending, struct chunk *chunk)
{
    mending->horizon = is_stop_due(mending) ? mending->stops.items[0] : mending->held_horizon;
    chunk->horizon = mending->horizon;
}

void mending_admit(struct mending *mending, struct chunk *chunk)
{
    if (chunk->gap.until) {
        add_stop(mending, chunk->gap.from);
        add_stop(mending, chunk->gap.until);
    }
    mending->held_horizon = chunk->horizon;
    set_horizon(mending, chunk);
}

static bool is_same_code(const struct mapping *one, const struct mapping *other)
{
    const struct build_id *id = &one->dso->build_id, *other_id = &other->dso->build_id;

    if (one->start - one->offset != other->start - other->offset)
        return false;
    return id->size && other_id->size ? build_id_equal(id, other_id)
                                      : strcmp(one->dso->path, other->dso->path) == 0;
}

static void compare_mapping(struct comparison *comparison, const struct space *space,
                            const struct mapping *present)
{
    const struct mapping *known = space ? mapping_tree_next(space->mappings, present->start) : NULL;
    bool overlaps = known && known->start < present->end;

    /* Such as [vsyscall], which is in the same place in every program. */
    if (present->dso->path[0] == '[')
        return;
    comparison->has_files |= !present->dso->anonymous;
    if (!overlaps)
        comparison->adds = true;
    else if (!present->dso->anonymous && is_same_code(known, present))
        comparison->shares_a_file = true;
    else
        comparison->conflicts |= !present->dso->anonymous || !known->dso->anonymous;
}

static struct comparison compare(const struct tasks *tasks, int pid, const struct buffer *records)
{
    struct comparison comparison = {0};

    record_each (record, records->bytes, records->size) {
        const struct comm_record *name = (const void *)record;
        struct mapping mapping;

        if (record->type == PERF_RECORD_MMAP2 && tasks_mapping(tasks, record, &mapping)) {
            compare_mapping(&comparison, tasks_space(tasks, pid), &mapping);
        } else if (record->type == PERF_RECORD_COMM) {
            const struct task *task = tasks_find(tasks, name->tid);

            comparison.adds |= !task || strcmp(task->comm, name->comm) != 0;
        }
    }
    return comparison;
}

/* A fork by no thread gives a process that has neither a name nor mappings. */
static void encode_forgetting(const struct encoder *encoder, const struct tasks *tasks,
                              const struct table *stale)
{
    table_each (slot, stale) {
        const struct task *leader = slot->value;

        encode_fork(encoder, leader->pid, leader->pid, leader->ppid, NO_THREAD);
    }
    table_each (slot, &tasks->by_tid) {
        const struct task *task = slot->value;

        if (task->tid != task->pid && !task->exited && table_get(stale, (uint32_t)task->pid))
            encode_fork(encoder, task->pid, task->tid, task->pid, task->pid);
    }
}

/* Just after an exec, the name of the program is all that there is. */
static bool has_names(const struct task *task)
{
    return task && (task->space->mappings || task->space->before_exec);
}

/* In order, with repeats. A task that has no names may have lost the record of its fork. */
static int_list list_suspects(const struct mending *mending, uint32_t after_serial)
{
    const struct target *target = mending->target;
    int_list pids = {0};

    if (!after_serial && target_is_tasks(target)) {
        AUTO_ARRAY int_list threads = target_threads(target, target->inherit && target->workload);

        array_each (tid, &threads) {
            struct proc_status status;

            if (!has_names(tasks_find(mending->tasks, *tid)) &&
                proc_read_status(*tid, &status) == 0)
                array_push(&pids, status.pid);
        }
    } else if (!after_serial) {
        pids = proc_list_processes();
    }
    table_each (slot, &mending->tasks->by_tid) {
        const struct task *task = slot->value;

        if (!task->exited && has_names(task) && task->space->process.serial > after_serial)
            array_push(&pids, task->pid);
    }
    int_list_sort(&pids);
    return pids;
}

static void mend(struct mending *mending, uint64_t time, struct buffer *out)
{
    const struct event *event = mending->events->list.items[0];
    /* One comparison vouches for all the gaps before it, so the work does not pile up. */
    bool is_covered = time < mending->compared_time;
    AUTO_ARRAY int_list pids = list_suspects(mending, is_covered ? mending->last_serial : 0);
    AUTO_BUFFER struct buffer present = {0};
    struct table build_ids = {0}, stale = {0};

    if (!is_covered)
        mending->compared_time = clock_now();
    array_each (pid, &pids) {
        if (pid > pids.items && *pid == pid[-1])
            continue;

        const struct task *leader = tasks_find(mending->tasks, *pid);

        buffer_truncate(&present, 0);
        existing_encode_process(&(struct encoder){&present, event, {clock_now(), *pid, *pid, 0}},
                                *pid, &build_ids);

        struct comparison found = compare(mending->tasks, *pid, &present);
        bool is_stale = has_names(leader) && (found.conflicts || !found.shares_a_file);

        if (leader)
            mending->last_serial = MAX(mending->last_serial, leader->space->process.serial);
        if (is_stale)
            table_put(&stale, (uint32_t)*pid, (void *)leader);
        /* A kernel thread has no files, and /proc gives it another name than the stream does. */
        if (found.has_files && (is_stale || found.adds))
            buffer_append(out, present.bytes, present.size);
    }
    encode_forgetting(&(struct encoder){out, event, {time, -1, -1, 0}}, mending->tasks, &stale);
    table_free(&stale);
    table_free_values(&build_ids);
}

struct chunk *mending_next(struct mending *mending)
{
    AUTO_BUFFER struct buffer records = {0};

    if (!is_stop_due(mending))
        return NULL;
    mend(mending, mending->stops.items[0], &records);
    array_remove_first(&mending->stops);
    if (records.size && !mending->has_told) {
        log_notice("a full ring may have lost the record of an exec or a mapping, so some samples "
                   "have no names; enlarge the rings (-m)");
        mending->has_told = true;
    }

    struct chunk *chunk = chunk_from(records.bytes, records.size);
    set_horizon(mending, chunk);
    return chunk;
}

void mending_free(struct mending *mending)
{
    array_free(&mending->stops);
}
