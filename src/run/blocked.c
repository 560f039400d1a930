#include "run/blocked.h"

#include "run/census.h"
#include "stream/encode.h"
#include "threads/mutex.h"

struct chunk *blocked_records(struct hp_run *run, const struct target *target, uint64_t time)
{
    /* --switch-events alone is not worth the reading of every binary. */
    bool with_stacks = engine_wants(run->engine, HP_POINT_BLOCKED);
    struct census census =
        with_stacks ? run_take_census(run, target, false) : census_take(target, NULL);
    AUTO_BUFFER struct buffer records = {0};

    run_unwind_census(run, &census, run->tasks);
    array_each (thread, &census.threads) {
        const struct glimpse *glimpse = &thread->glimpse;
        struct encoder encoder = {
            &records, run->events.list.items[0], {time, glimpse->pid, glimpse->tid, 0}};
        struct futex_call futex = {futex_of(glimpse), glimpse->arguments[1], glimpse->arguments[2]};

        /* One that the tasks lack was born in the run, and has events of its own. */
        if (glimpse_is_blocked(glimpse) && tasks_find(run->tasks, glimpse->tid))
            encode_blocked(&encoder, chain_in(&thread->chain), futex,
                           with_stacks ? saved_kernel_tid(&census.saved, glimpse->tid) : 0);
    }
    census_free(&census);
    return chunk_from(records.bytes, records.size);
}

void blocked_notify(struct hp_run *run, const struct blocked_record *record,
                    const struct stamp *stamp)
{
    struct chain chain = blocked_chain(record);
    struct hp_blocked_event event = {
        .pid = stamp->pid,
        .tid = stamp->tid,
        .kernel_tid = record->kernel_tid ?: -1,
        .comm = hp_comm(run, stamp->tid),
        .futex = record->futex.address,
        .futex_op = record->futex.op,
        .futex_value = record->futex.value,
    };

    if (!engine_wants(run->engine, HP_POINT_BLOCKED))
        return;
    if (chain.length)
        event.stack_id = stacks_intern_chain(run->naming->stacks, chain,
                                             tasks_space(run->tasks, stamp->pid), stamp->time);
    stream_advance(&run->stream, stamp->time);
    engine_fire(run->engine, HP_POINT_BLOCKED, &event);
}
