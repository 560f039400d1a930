#include "run/census.h"

#include "capture/existing.h"
#include "run/runtime_walks.h"
#include "run/runtimes.h"

struct observation {
    struct runtimes *runtimes;
    bool is_afresh;
    int last_pid;
    struct table build_ids;
};

/* The stream lags, or has not begun, so the modules may not have heard of the process. */
static void introduce(struct observation *observation, int pid)
{
    AUTO_BUFFER struct buffer records = {0};

    existing_encode_process(&(struct encoder){.out = &records, .event = &(struct event){0}}, pid,
                            &observation->build_ids);
    if (observation->is_afresh)
        runtimes_forget(observation->runtimes, pid);
    runtimes_meet(observation->runtimes, records.bytes, records.size);
}

static void observe(void *context, struct census *census, struct counted_thread *thread)
{
    struct observation *observation = context;
    const struct glimpse *glimpse = &thread->glimpse;

    if (!observation->runtimes)
        return;
    if (glimpse->pid != observation->last_pid)
        introduce(observation, observation->last_pid = glimpse->pid);
    if (runtimes_have_walks(observation->runtimes, glimpse->pid)) {
        const struct hp_blocked_thread blocked = {glimpse->tid, glimpse->pc, glimpse->sp,
                                                  saved_thread_pointer(&census->saved, glimpse)};

        runtimes_walk(observation->runtimes, glimpse->pid, &blocked, &thread->walked);
    }
}

struct census run_take_census(struct hp_run *run, const struct target *target, bool is_afresh)
{
    struct observation observation = {.runtimes = run_need_runtimes(run), .is_afresh = is_afresh};
    struct census census = census_take(target, &(struct census_observer){observe, &observation});

    table_free_values(&observation.build_ids);
    return census;
}

void run_unwind_census(struct hp_run *run, struct census *census, const struct tasks *tasks)
{
    census_tell_refusals(census);
    census_unwind(census, run->naming->symbolizer, tasks);
    array_each (thread, &census->threads) {
        runtimes_place(run->runtimes, chain_in(&thread->walked),
                       tasks_space(tasks, thread->glimpse.pid), &thread->chain);
    }
}
