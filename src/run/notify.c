#include "run/notify.h"

#include "base/log.h"
#include "run/blocked.h"
#include "run/pipeline.h"
#include "run/runtimes.h"

static void notify_task(struct hp_run *run, enum hp_point point, int pid, int tid, uint64_t time)
{
    const struct task *task = tasks_find(run->tasks, tid);

    if (run_wants(run, time, pid, tid))
        pipeline_fire(run, point,
                      &(struct hp_task_event){pid, tid, task ? task->ppid : -1, hp_comm(run, tid)});
}

static void notify_switch(struct hp_run *run, const struct record *record,
                          const struct stamp *stamp)
{
    struct hp_switch_event event = {
        .pid = stamp->pid,
        .tid = stamp->tid,
        .cpu = stamp->cpu,
        .out = record->misc & PERF_RECORD_MISC_SWITCH_OUT,
        .preempt = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
        .comm = hp_comm(run, stamp->tid),
    };

    if (blocked_record_of(record))
        blocked_notify(run, blocked_record_of(record), stamp);
    else if (run->pace == PACE_NORMAL)
        pipeline_fire(run, HP_POINT_SWITCH, &event);
}

/* The kernel's tracepoints for single calls pass over 32-bit ones. A low vDSO shows such a program.
 */
static void tell_of_32_bit_calls(struct hp_run *run, const struct mmap2_record *mapping)
{
    if (run->has_told_of_32_bit_calls || mapping->start > UINT32_MAX ||
        strcmp(mapping->path, "[vdso]") != 0)
        return;
    array_each (event, &run->events.list) {
        const struct tracepoint *tracepoint = (*event)->tracepoint;

        run->has_told_of_32_bit_calls |= tracepoint && strcmp(tracepoint->system, "syscalls") == 0;
    }
    if (run->has_told_of_32_bit_calls)
        log_notice("process %d is a 32-bit program, whose calls the kernel leaves out of recorded "
                   "syscalls: events; use a kernel hook without a file, or record raw_syscalls:*",
                   (int)mapping->pid);
}

void notify_record(struct hp_run *run, const struct record *record, const struct stamp *stamp)
{
    const struct task_record *task = (const void *)record;
    const struct comm_record *comm = (const void *)record;

    switch (record->type) {
    case PERF_RECORD_FORK:
        /* Without a time it is no event, but stands for a task from before the recording. */
        if (task->time)
            notify_task(run, HP_POINT_FORK, task->pid, task->tid, stamp->time);
        break;
    case PERF_RECORD_EXIT:
        notify_task(run, HP_POINT_EXIT, task->pid, task->tid, stamp->time);
        if (task->pid == task->tid)
            runtimes_forget(run->runtimes, (int)task->pid);
        break;
    case PERF_RECORD_COMM:
        if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
            notify_task(run, HP_POINT_EXEC, comm->pid, comm->tid, stamp->time);
        break;
    case PERF_RECORD_MMAP2:
        tell_of_32_bit_calls(run, (const void *)record);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        notify_switch(run, record, stamp);
        break;
    }
}
