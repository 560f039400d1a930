#include "run/arrivals.h"

#include <poll.h>

#include "bpf/session.h"
#include "capture/existing.h"
#include "probe/target_files.h"
#include "symbols/unwind.h"

#define HEAD_START (400 * MILLISECOND)
#define HEAD_START_BYTES (32 << 20)

static bool takes_stacks(const struct arrivals *arrivals)
{
    return arrivals->run->events.unwinds || hook_stacks_are_sent(&arrivals->stacks);
}

void arrivals_prepare(struct arrivals *arrivals)
{
    struct hp_run *run = arrivals->run;
    AUTO_BUFFER struct buffer records = {0};

    if (!takes_stacks(arrivals))
        return;
    arrivals->stacks.runtimes = run_need_runtimes(run);
    if (run->runtimes && run->target->workload) {
        arrivals->expects_runtime = runtimes_expect(run->runtimes, arrivals->options->command);
    } else if (run->runtimes && target_is_tasks(run->target)) {
        existing_encode_tasks(&(struct encoder){.out = &records, .event = &(struct event){0}},
                              run->target);
        runtimes_note_records(run->runtimes, records.bytes, records.size, false);
        hook_stacks_attach_runtimes(&arrivals->stacks);
        runtimes_warm_up(run->runtimes);
    }
}

/*
 * A runtime's `step` reads the process, and a young one may have ended by the time that the stream
 * comes to its samples. So those are unwound once on arrival, for the sake of what is then kept.
 */
static void take_early_steps(struct hp_run *run, struct lookahead *lookahead,
                             const struct chunk *chunk)
{
    AUTO_BUFFER struct buffer chain = {0};

    record_each (at, chunk->bytes, chunk->size) {
        const struct event *event =
            at->type == PERF_RECORD_SAMPLE ? event_set_owner(&run->events, at) : NULL;
        struct hp_sample sample;
        struct user_state user;

        if (event && event->unwound_registers && sample_decode(event, at, &sample) == 0 &&
            runtimes_have_young_stepper(run->runtimes, sample.pid) &&
            user_state_decode_arrived(event, &sample, &user))
            unwind(run->naming->symbolizer, lookahead_space(lookahead, sample.pid, sample.time),
                   &user, (struct chain){sample.chain, sample.chain_length}, &chain);
    }
}

static void note_arrival(void *context, const struct chunk *chunk)
{
    struct arrivals *arrivals = context;
    struct hook_stacks *stacks = &arrivals->stacks;

    runtimes_note_records(stacks->runtimes, chunk->bytes, chunk->size, true);
    hook_stacks_attach_runtimes(stacks);
    if (runtimes_are_alert(stacks->runtimes))
        take_early_steps(arrivals->run, stacks->lookahead, chunk);
    if (hook_stacks_are_sent(stacks))
        hook_stacks_arrive(stacks, chunk);
}

void arrivals_begin(struct arrivals *arrivals, struct capture *capture,
                    const struct chunk *existing)
{
    struct hp_run *run = arrivals->run;

    arrivals->stacks.lookahead =
        lookahead_new(capture, &run->events, run->tasks, note_arrival, arrivals);
    runtimes_note_records(arrivals->stacks.runtimes, existing->bytes, existing->size, false);
}

void arrivals_end(struct arrivals *arrivals)
{
    lookahead_free(arrivals->stacks.lookahead);
    arrivals->stacks.lookahead = NULL;
    hook_stacks_free(&arrivals->stacks);
}

void arrivals_attach_runtimes(struct arrivals *arrivals)
{
    struct hook_stacks *stacks = &arrivals->stacks;

    /* The prompt may add the first hook that takes stacks. */
    if (!stacks->runtimes && takes_stacks(arrivals) &&
        (stacks->runtimes = run_need_runtimes(arrivals->run)))
        runtimes_start_over(stacks->runtimes);
    hook_stacks_attach_runtimes(stacks);
}

void arrivals_give_head_start(struct arrivals *arrivals, const struct capture *capture)
{
    if (!arrivals->expects_runtime)
        return;
    arrivals->expects_runtime = false;
    /* Probes cannot wait. */
    if (target_files_count(arrivals->run->target->files))
        return;

    uint64_t end = clock_now() + HEAD_START;
    while (clock_now() < end && capture_end(capture) == CAPTURE_RUNNING &&
           arrivals_backlog(arrivals) < HEAD_START_BYTES) {
        lookahead_refresh(arrivals->stacks.lookahead);
        poll(NULL, 0, ALERT_ROUND_MILLISECONDS);
    }
}

struct chunk *arrivals_take(struct arrivals *arrivals)
{
    bool keeps_notes =
        arrivals->stacks.runtimes || bpf_session_has_programs(arrivals->run->info.bpf);

    return lookahead_take(arrivals->stacks.lookahead, keeps_notes);
}

size_t arrivals_backlog(const struct arrivals *arrivals)
{
    return arrivals->stacks.lookahead ? lookahead_backlog(arrivals->stacks.lookahead) : 0;
}

/* False if there is nothing to look at. */
static bool refresh(struct arrivals *arrivals)
{
    struct hp_run *run = arrivals->run;
    double serial = hp_shared(run->engine)->serial;
    uint64_t began = arrivals->delivery->began;

    if (!arrivals->stacks.lookahead || !bpf_session_has_programs(run->info.bpf))
        return false;

    /* Stacks often hold garbage, so one look has to do for a hook call or a turn of records. */
    bool is_fresh = began ? arrivals->looked_time > began : arrivals->looked_serial == serial;
    if (!is_fresh && arrivals_backlog(arrivals) <= arrivals->options->backlog) {
        arrivals->looked_time = clock_now();
        arrivals->looked_serial = serial;
        lookahead_refresh(arrivals->stacks.lookahead);
    }
    return true;
}

const struct space *arrivals_find_space(struct arrivals *arrivals, int pid, uint64_t address)
{
    return refresh(arrivals) ? lookahead_find(arrivals->stacks.lookahead, pid, address) : NULL;
}

void arrivals_find_stack(struct arrivals *arrivals, uint64_t id)
{
    struct hook_stacks *stacks = &arrivals->stacks;

    if (stacks->tutor && (sent_stacks_find(&stacks->sent, id) || refresh(arrivals)))
        hook_stacks_take_early(stacks, id);
}
