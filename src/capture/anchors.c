#include "capture/anchors.h"

#include "base/files.h"
#include "base/log.h"
#include "base/proc_maps.h"
#include "capture/perf_event.h"
#include "capture/proc.h"

/* Whether some uprobe is safe only in the target's first processes and their children. */
static bool is_shallow;

static bool open_on_threads(int_list *anchors, struct perf_event_attr attr, const int_list *threads)
{
    size_t before = anchors->count;

    attr.type = PERF_TYPE_SOFTWARE;
    attr.size = sizeof(attr);
    attr.config = PERF_COUNT_SW_DUMMY;
    attr.disabled = true;
    array_each (tid, threads) {
        int fd = perf_event_open(&attr, *tid, -1, -1, 0);

        if (fd >= 0)
            array_push(anchors, fd);
    }
    return anchors->count > before;
}

static bool runs_code_of(int pid, const inode_list *files)
{
    AUTO_FREE char *text = maps_read(pid);
    struct maps_line line;

    for (char *rest = text; maps_next(&rest, &line);) {
        array_each (inode, files) {
            if (line.is_executable && line.inode == *inode)
                return true;
        }
    }
    return false;
}

static bool has_bystanders(const inode_list *files, const struct target *target)
{
    AUTO_ARRAY int_list all = proc_list_processes();
    AUTO_ARRAY int_list own = target_processes(target);

    array_each (pid, &all) {
        if (!int_list_has(&own, *pid) && runs_code_of(*pid, files))
            return true;
    }
    return false;
}

/* An event on a whole CPU keeps the uprobe in every process, and disabled it records none. */
static bool open_everywhere(int_list *anchors, uint64_t id, const struct target *target)
{
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr), .config = id, .disabled = true};
    int fd = perf_event_open(&attr, -1, target->online_cpus.items[0], -1, 0);

    if (fd >= 0)
        array_push(anchors, fd);
    return fd >= 0;
}

void anchors_open(int_list *anchors, uint64_t id, const inode_list *files,
                  const struct target *target, const int_list *threads)
{
    /* The kernel never swaps for a task that has inherited this, which takes Linux 6.12. */
    const struct perf_event_attr for_all = {.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID,
                                            .inherit = true};

    if (open_on_threads(anchors, for_all, threads))
        return;
    /* Other processes that run the file would be slowed. */
    if (!has_bystanders(files, target) && open_everywhere(anchors, id, target))
        return;
    /* Nor does it swap for a child that lacks one of its parent's events. */
    is_shallow = true;
    if (!open_on_threads(anchors, (struct perf_event_attr){.inherit = true, .inherit_thread = true},
                         threads))
        open_on_threads(anchors, (struct perf_event_attr){0}, threads);
}

void anchors_explain(const struct target *target, const struct tasks *tasks)
{
    if (!is_shallow)
        return;

    AUTO_ARRAY int_list first = target_processes(target);
    array_push(&first, target->workload);
    table_each (slot, &tasks->by_tid) {
        const struct task *task = slot->value;
        int creator = task->tid == task->pid ? task->ppid : task->pid;

        if (task->exited && !int_list_has(&first, task->pid) && !int_list_has(&first, creator)) {
            log_notice("a uprobe may have missed calls in the target's descendants: before Linux "
                       "6.12, one that exits can take it out of another; to be sure, use -a, which "
                       "slows every process that runs the probed code");
            return;
        }
    }
}
