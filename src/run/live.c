#include "run/live.h"

#include <poll.h>
#include <string.h>

#include "base/log.h"
#include "capture/existing.h"
#include "run/outcome.h"
#include "run/signals.h"
#include "script/stdio.h"

/* How long hooks may work on the backlog after a signal or --duration. */
#define LAST_HOOK_TIME SECOND

int recording_need_default_events(struct recording *recording, const struct sampling *wish)
{
    int_list *chosen = &recording->default_events;
    struct event_request cycles = {.spec = "cycles", .sampling = recording->options.sampling};

    sampling_inherit(&cycles.sampling, wish);

    struct event_request clock = {.spec = "cpu-clock", .sampling = cycles.sampling};
    if (!chosen->count && samplers_add(recording->samplers, &cycles, chosen) &&
        samplers_add(recording->samplers, &clock, chosen)) {
        chosen->count = 0;
        return -1;
    }
    array_each (index, chosen)
        samplers_suggest_call_graph(recording->samplers, *index, wish);
    return 0;
}

static int add_event(void *context, const struct hp_event_request *wanted, int_list *indexes)
{
    struct recording *recording = context;
    struct event_request request = {
        .spec = wanted->spec,
        .name = wanted->name,
        .filter = wanted->filter,
        .sampling = {.period = wanted->period, .frequency = wanted->frequency},
        .from_script = true,
    };

    if (wanted->call_graph && sampling_parse_call_graph(&request.sampling, wanted->call_graph))
        return -1;
    if (strcmp(wanted->spec, HP_DEFAULT_EVENTS) != 0)
        return samplers_add(recording->samplers, &request, indexes);
    if (recording_need_default_events(recording, &request.sampling))
        return -1;
    array_each (index, &recording->default_events)
        array_push(indexes, *index);
    return 0;
}

static void release_event(void *context, int index)
{
    samplers_release(((struct recording *)context)->samplers, index);
}

static void pause_events(void *context, bool paused)
{
    samplers_pause(((struct recording *)context)->samplers, paused);
}

static uint64_t lost_samples(void *context, int cpu, uint64_t records)
{
    return samplers_take_lost(((struct recording *)context)->samplers, cpu, records, records);
}

static size_t backlog_of(const struct recording *recording)
{
    return recording->lookahead ? lookahead_backlog(recording->lookahead) : 0;
}

static const struct space *look_ahead(void *context, int pid, uint64_t address)
{
    struct recording *recording = context;
    double serial = recording->pipeline.engine->shared.serial;
    uint64_t arrival = recording->delivery.began;

    if (!recording->lookahead || !bpf_session_has_objects(recording->bpf))
        return NULL;

    /* Stacks often hold garbage, so one look has to do for a hook call, or for a run of records. */
    bool is_fresh = arrival ? recording->looked_time > arrival : recording->looked_serial == serial;
    if (!is_fresh && backlog_of(recording) <= recording->options.backlog) {
        recording->looked_time = clock_now();
        recording->looked_serial = serial;
        lookahead_refresh(recording->lookahead);
    }
    return lookahead_find(recording->lookahead, pid, address);
}

static void on_poller_alert(void *context)
{
    engine_interrupt(((struct recording *)context)->pipeline.engine);
}

static void on_capture_alert(void *context, enum capture_end end)
{
    if (end == CAPTURE_DEADLINE)
        stdio_stop_waiting();
    engine_interrupt(((struct recording *)context)->pipeline.engine);
}

void recording_stop(void *context)
{
    struct recording *recording = context;

    if (recording->capture)
        capture_stop(recording->capture);
    engine_interrupt(recording->pipeline.engine);
}

void recording_wake(void *context)
{
    struct recording *recording = context;

    if (recording->capture)
        capture_hurry(recording->capture);
}

static void wind_down(struct recording *recording)
{
    uint64_t signal_time = signals_stop_time();

    recording->wound_down = true;
    /* Ctrl-C reaches the workload too, which may well be gone before we have reacted. */
    recording->workload_ended_itself =
        capture_end(recording->capture) == CAPTURE_TARGET_ENDED &&
        !(signal_time && signal_time < capture_end_time(recording->capture) + CAPTURE_LAG);
    bpf_session_detach(recording->bpf);
    workload_terminate(&recording->workload);
}

static bool is_out_of_time(const struct recording *recording)
{
    uint64_t since = signals_stop_time();

    if (recording->capture && capture_end(recording->capture) == CAPTURE_DEADLINE)
        since = capture_end_time(recording->capture);
    return since && clock_now() > since + LAST_HOOK_TIME;
}

static enum pace attend(void *context)
{
    struct recording *recording = context;
    size_t backlog = backlog_of(recording);
    size_t limit = recording->options.backlog;

    if (!recording->wound_down && capture_end(recording->capture) != CAPTURE_RUNNING)
        wind_down(recording);
    /* Lua may have been abandoned inside system(), which ignores SIGINT while it waits. */
    if (!recording->scripting_ended && recording->pipeline.engine->ended) {
        recording->scripting_ended = true;
        signals_reinstall();
    }
    if (is_out_of_time(recording))
        return PACE_FINISH;
    delivery_offer_turn(&recording->delivery);
    recording->pipeline.engine->shared.backlog = backlog;
    prompt_serve(&recording->options.prompt, backlog > 0);
    /* Skipping goes on down to half the limit, so that hooks see long stretches, not crumbs. */
    recording->catching_up = backlog > (recording->catching_up ? limit / 2 : limit);
    return recording->catching_up ? PACE_CATCH_UP : PACE_NORMAL;
}

/* What the buffers hold now. Even if time is up, hooks have until `grace_end`. */
static void deliver_last_records(struct recording *recording, uint64_t grace_end)
{
    struct delivery *delivery = &recording->delivery;

    poller_collect_last(delivery->poller);
    while ((clock_now() < grace_end || !is_out_of_time(recording)) && delivery_take_turn(delivery))
        outcome_flush_stdout();
    delivery_give_up(delivery);
}

static int run_start_programs(void *context)
{
    return bpf_session_begin(((struct recording *)context)->bpf);
}

static void run_end_programs(void *context)
{
    struct recording *recording = context;
    const struct hp_shared *shared = &recording->pipeline.engine->shared;

    bpf_session_conclude(recording->bpf, &(struct perfhook_result){
                                             .samples = shared->counts.samples,
                                             .dropped = shared->counts.dropped,
                                             .lost = shared->counts.lost,
                                             .skipped = shared->counts.skipped,
                                             .duration = (uint64_t)shared->now,
                                             .exit_status = shared->exit_status,
                                         });
    deliver_last_records(recording, clock_now() + LAST_HOOK_TIME);
}

void recording_connect(struct recording *recording)
{
    struct hp_engine *engine = recording->pipeline.engine;

    recording->pipeline.source = (struct pipeline_source){recording, attend, lost_samples, NULL};
    engine->host = (struct host){recording,    add_event,      release_event,
                                 pause_events, recording_stop, look_ahead};
    engine->prelude = (struct prelude){recording, run_start_programs, run_end_programs};
    engine->shared.live = engine->sources.live = true;
    engine->shared.bpf = recording->bpf;
    engine->shared.poller = bpf_session_poller(recording->bpf);
    engine->shared.target_pid = target_main_pid(&recording->target);
    recording->delivery = (struct delivery){.poller = engine->shared.poller, .engine = engine};
    poller_configure(engine->shared.poller, &(struct poller_options){recording->options.backlog,
                                                                     on_poller_alert, recording});
}

int recording_start(struct recording *recording)
{
    const struct record_options *options = &recording->options;

    if (samplers_start(recording->samplers))
        return -1;
    recording->capture = capture_start(
        recording->samplers,
        &(struct capture_options){
            .workload_fd = recording->workload.pid ? recording->workload.pidfd : -1,
            .deadline = options->duration ? clock_now() + options->duration : TIME_NEVER,
            .backlog_limit = options->backlog,
            .alert = on_capture_alert,
            .context = recording,
        });
    if (recording->capture && signals_stop_time())
        capture_stop(recording->capture);
    return recording->capture ? 0 : -1;
}

/* Tracking is on already, so nothing falls between this look at /proc and the stream. */
static int feed_existing(struct recording *recording)
{
    AUTO_BUFFER struct buffer records = {0};
    struct encoder encoder = {.out = &records, .event = recording->pipeline.events.list.items[0]};

    existing_encode_kernel(&encoder);
    existing_encode_tasks(&encoder, &recording->target);
    return pipeline_feed(&recording->pipeline, chunk_from(records.bytes, records.size));
}

static void flush_output(struct recording *recording)
{
    sink_flush(recording->pipeline.sink);
    if (!outcome_flush_stdout() || sink_error(recording->pipeline.sink))
        signals_request_stop();
}

/* When no chunk is there. Records of BPF buffers need not wait for one. */
static void use_idle_time(struct recording *recording)
{
    struct pollfd ready[] = {
        {.fd = capture_ready_fd(recording->capture), .events = POLLIN},
        {.fd = poller_ready_fd(recording->delivery.poller), .events = POLLIN},
    };
    /* A timer fires once the rings have been emptied up to its time. */
    uint64_t timer = pipeline_next_timer(&recording->pipeline);
    uint64_t due = MIN(timer, TIME_NEVER / 2) + CAPTURE_LAG;

    if (clock_now() >= due) {
        capture_hurry(recording->capture);
        poll(ready, 1, -1);
    } else if (delivery_take_turn(&recording->delivery)) {
        flush_output(recording);
    } else {
        poll(ready, COUNT_OF(ready), clock_milliseconds_until(due));
    }
}

static void cut(struct recording *recording)
{
    if (recording->options.sink.rotation.enabled || sink_keeps_window(recording->pipeline.sink))
        pipeline_cut(&recording->pipeline);
    else
        log_notice("SIGUSR2 has no effect without --keep-last or --switch-output");
}

static int feed_until_end(struct recording *recording)
{
    uint64_t flushed = 0;

    for (;;) {
        struct chunk *chunk =
            lookahead_take(recording->lookahead, bpf_session_has_objects(recording->bpf));

        if (!chunk) {
            use_idle_time(recording);
            continue;
        }

        uint64_t horizon = chunk->horizon;
        if (pipeline_feed(&recording->pipeline, chunk))
            return -1;
        /* Not before the stream has reached the moment of the signal. */
        if (signals_take_cut(horizon))
            cut(recording);
        if (horizon == TIME_NEVER)
            return 0;
        /* Under a flood the buffers fill and go out by themselves. */
        if (!backlog_of(recording) || clock_now() > flushed + CAPTURE_LAG) {
            flush_output(recording);
            flushed = clock_now();
        }
    }
}

static int feed(struct recording *recording)
{
    struct pipeline *pipeline = &recording->pipeline;

    recording->lookahead = lookahead_new(recording->capture, &pipeline->events, pipeline->tasks);

    int result = feed_existing(recording) ?: feed_until_end(recording);
    lookahead_free(recording->lookahead);
    recording->lookahead = NULL;
    return result;
}

int recording_run(struct recording *recording)
{
    struct pipeline *pipeline = &recording->pipeline;
    struct hp_shared *shared = &pipeline->engine->shared;

    if (feed(recording)) {
        AUTO_FREE char *cause = xstrdup(failure_message());

        pipeline_finish(pipeline, clock_now());
        return fail("the kernel's records cannot be read: %s", cause);
    }

    uint64_t end_time = capture_end_time(recording->capture);
    array_each (cpu, &recording->target.online_cpus) {
        if (!shared->stopped)
            pipeline_lose(pipeline, samplers_take_lost(recording->samplers, *cpu, UINT64_MAX, 0),
                          *cpu, end_time);
    }

    deliver_last_records(recording, 0);

    int result = pipeline_finish(pipeline, end_time);
    workload_reap(&recording->workload);
    if (recording->workload.pid && recording->workload_ended_itself)
        shared->exit_status = recording->workload.status;
    return result;
}
