/* hp.threads(). The stream lags, or has not begun, so this reads the mappings afresh. */
#include "base/clock.h"
#include "base/own_code.h"
#include "base/syscalls.h"
#include "capture/existing.h"
#include "run/census.h"
#include "threads/holder.h"

static struct tasks *present_tasks(struct hp_run *run, const struct census *census)
{
    struct tasks *tasks = tasks_new(&run->dsos);
    AUTO_BUFFER struct buffer records = {0};
    const struct encoder encoder = {.out = &records, .event = &(struct event){0}};
    struct table build_ids = {0};
    int last_pid = 0;

    array_each (thread, &census->threads) {
        if (thread->glimpse.pc && thread->glimpse.pid != last_pid)
            existing_encode_process(&encoder, last_pid = thread->glimpse.pid, &build_ids);
    }
    record_each (at, records.bytes, records.size)
        tasks_apply(tasks, at);
    table_free_values(&build_ids);
    return tasks;
}

static const char *keep(struct hp_run *run, const char *text)
{
    return string_pool_intern(&run->results.thread_texts, text);
}

static struct hp_thread describe(struct hp_run *run, const struct counted_thread *thread,
                                 const struct space *space)
{
    const struct glimpse *glimpse = &thread->glimpse;
    struct chain chain = chain_in(&thread->chain);
    long syscall = glimpse->syscall + (space_is_32_bit(space) ? HP_SYSCALL_32 : 0);

    return (struct hp_thread){
        .pid = glimpse->pid,
        .tid = glimpse->tid,
        .comm = keep(run, glimpse->comm),
        .state = glimpse->state,
        .syscall = glimpse->syscall == NO_SYSCALL ? -1 : (int32_t)syscall,
        .wchan = keep(run, glimpse->wchan),
        .stack_id =
            chain.length ? stacks_intern_chain(run->naming->stacks, chain, space, clock_now()) : 0,
        .is_partial = chain_end_of(chain) != CHAIN_WHOLE,
        .sp = glimpse->pc ? glimpse->sp : 0,
    };
}

static void add_mutex(struct hp_run *run, const struct glimpse *glimpse, const struct space *space,
                      struct hp_thread *thread)
{
    if (!futex_of(glimpse) || space_is_32_bit(space))
        return;

    struct mutex mutex = mutex_awaited(glimpse, hp_stack(run, NULL, thread->stack_id, HP_NAMES));
    struct holder holder = holder_find(glimpse, &mutex);

    /* Where only the layout speaks for it, an owner that is no thread speaks against it. */
    if (!mutex.address || (mutex.owner && !holder.tid && !mutex.is_certain))
        return;
    thread->mutex = mutex.address;
    thread->mutex_name = symbolizer_variable(run->naming->symbolizer, space, mutex.address);
    thread->holder_pid = holder.pid;
    thread->holder_tid = holder.tid;
    thread->is_abandoned = holder.is_absent;
}

const struct hp_threads *hp_threads(struct hp_run *run, bool is_afresh)
{
    OWN_CODE;
    struct census census = run_take_census(run, run->target, is_afresh);
    struct tasks *tasks = present_tasks(run, &census);
    typeof(run->results.thread_list) *list = &run->results.thread_list;

    run_unwind_census(run, &census, tasks);
    string_pool_free(&run->results.thread_texts);
    list->count = 0;
    array_each (thread, &census.threads) {
        const struct space *space = tasks_space(tasks, thread->glimpse.pid);

        array_push(list, describe(run, thread, space));
        add_mutex(run, &thread->glimpse, space, &list->items[list->count - 1]);
    }
    /* Those that still wait did so while all the owners were read, so a cycle among them is real.
     */
    for (size_t i = 0; i < list->count; i++) {
        struct hp_thread *thread = &list->items[i];

        if (thread->mutex && !glimpse_is_current(&census.threads.items[i].glimpse)) {
            thread->holder_pid = thread->holder_tid = 0;
            thread->is_abandoned = false;
        }
    }
    tasks_free(tasks);
    census_free(&census);
    run->results.threads = (struct hp_threads){list->items, (int32_t)list->count};
    return &run->results.threads;
}
