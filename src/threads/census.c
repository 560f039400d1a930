#include "threads/census.h"

#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/privileges.h"
#include "threads/deduce.h"
#include "threads/kernel_stack.h"

#define MOST_OBSERVATIONS 4

static void free_thread(struct counted_thread *thread)
{
    glimpse_free(&thread->glimpse);
    buffer_free(&thread->walked);
    buffer_free(&thread->chain);
}

/* False if the thread has gone. */
static bool observe(struct census *census, struct counted_thread *thread, int tid,
                    const struct census_observer *observer)
{
    for (int left = MOST_OBSERVATIONS; glimpse_take(&thread->glimpse, tid); left--) {
        if (thread->glimpse.pc && left)
            observer->observe(observer->context, census, thread);
        if (!thread->walked.size || glimpse_is_current(&thread->glimpse))
            return true;
        buffer_free(&thread->walked);
        glimpse_free(&thread->glimpse);
    }
    return false;
}

struct census census_take(const struct target *target, const struct census_observer *observer)
{
    AUTO_ARRAY int_list tids = target_running_threads(target);
    struct census census = {0};

    array_each (tid, &tids) {
        struct counted_thread thread = {0};

        if (observer ? !observe(&census, &thread, *tid, observer)
                     : !glimpse_take_state(&thread.glimpse, *tid))
            continue;
        if (thread.glimpse.pid == getpid())
            free_thread(&thread);
        else
            array_push(&census.threads, thread);
    }
    return census;
}

void census_free(struct census *census)
{
    array_each (thread, &census->threads)
        free_thread(thread);
    array_free(&census->threads);
    saved_threads_free(&census->saved);
}

/* Most stacks need only the two registers that /proc shows, so the dearer ways come later. */
static void unwind_somehow(struct attempt *attempt, struct saved_threads *saved)
{
    deduce_way_out(attempt);
    if (attempt_unwind(attempt))
        return;
    /* The saved registers are those of the innermost frame. */
    if (!attempt->passed_count && saved_registers(saved, attempt->glimpse, attempt->registers))
        attempt_unwind(attempt);
    else
        deduce_registers(attempt);
}

static void append_user_frames(struct counted_thread *thread, struct symbolizer *symbolizer,
                               const struct space *space, struct saved_threads *saved)
{
    struct attempt attempt = attempt_new(&thread->glimpse, symbolizer, space);

    attempt.may_read_on = true;
    unwind_somehow(&attempt, saved);
    if (attempt.has_read_on && !glimpse_is_current(&thread->glimpse)) {
        attempt_free(&attempt);
        attempt = attempt_new(&thread->glimpse, symbolizer, space);
        unwind_somehow(&attempt, saved);
    }
    buffer_append(&thread->chain, attempt.chain.bytes, attempt.chain.size);
    attempt_free(&attempt);
    buffer_free(&thread->glimpse.stack);
}

void census_unwind(struct census *census, struct symbolizer *symbolizer, const struct tasks *tasks)
{
    struct table functions = {0};

    array_each (thread, &census->threads) {
        const struct glimpse *glimpse = &thread->glimpse;
        const struct space *space = tasks_space(tasks, glimpse->pid);

        kernel_stack_append(symbolizer, &functions, glimpse->kernel_stack, &thread->chain);
        if (glimpse->pc && space)
            append_user_frames(thread, symbolizer, space, &census->saved);
    }
    table_free_values(&functions);
}

void census_tell_refusals(const struct census *census)
{
    static bool has_told;

    array_each (thread, &census->threads) {
        if (has_told || !thread->glimpse.is_refused)
            continue;
        has_told = true;
        log_notice("no permission to read where the threads of process %d wait; %s%s",
                   thread->glimpse.pid, privileges_remedy(CAPABILITY(SYS_PTRACE)).text,
                   file_read_number("/proc/sys/kernel/yama/ptrace_scope", 0) > 0
                       ? ", or for your own processes set kernel.yama.ptrace_scope to 0"
                       : "");
    }
}
