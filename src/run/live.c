/* The source of a recording: the kernel's rings, and the records of BPF buffers. */
#include <poll.h>
#include <sys/mman.h>

#include "base/file_limit.h"
#include "base/log.h"
#include "base/privileges.h"
#include "bpf/session.h"
#include "capture/anchors.h"
#include "capture/existing.h"
#include "capture/left_out.h"
#include "capture/mending.h"
#include "capture/perf_event.h"
#include "capture/workload.h"
#include "events/tracepoints.h"
#include "perfdata/tracing_data.h"
#include "probe/target_files.h"
#include "run/arrivals.h"
#include "run/blocked.h"
#include "run/pipeline.h"
#include "run/riding.h"
#include "run/signals.h"
#include "script/stdio.h"

/* How long hooks may work on the backlog after a signal or --duration. */
#define LAST_HOOK_TIME SECOND
/* How often kernel hooks are given their settings while the stream is busy. */
#define SYNC_PERIOD (10 * MILLISECOND)

struct live {
    struct source source;
    const struct live_options *options;
    struct workload workload;
    struct target target;
    char *target_text;
    struct privileged_execs privileged_execs;
    struct features features;
    pthread_t warm_up;
    struct samplers *samplers;
    int_list default_events;         /* those of -e, or else the one that hookperf chose */
    struct capture *_Atomic capture; /* read by signal handlers and other threads */
    struct delivery delivery;
    struct chunk *existing; /* until it is fed */
    struct mending mending;
    struct call_ring calls;
    struct arrivals arrivals;
    struct riding riding;
    uint64_t flush_time, synchronized_time;

    bool is_past_start; /* so a wait that is found cannot be counted from then */
    bool wound_down;    /* the events have stopped, and what follows from that is done */
    bool workload_ended_itself;
    bool scripting_ended;
};

static struct live *live_of(struct source *source)
{
    return (struct live *)source;
}

/* Makes sure of `default_events`. `wish` fills what the command line leaves open. */
static int need_default_events(struct live *live, const struct sampling *wish)
{
    int_list *chosen = &live->default_events;
    struct event_request cycles = {.spec = "cycles", .sampling = live->options->sampling};

    sampling_inherit(&cycles.sampling, wish);

    struct event_request clock = {.spec = "cpu-clock", .sampling = cycles.sampling};
    if (!chosen->count && samplers_add(live->samplers, &cycles, chosen) &&
        samplers_add(live->samplers, &clock, chosen)) {
        chosen->count = 0;
        return -1;
    }
    array_each (index, chosen)
        samplers_suggest_call_graph(live->samplers, *index, wish);
    return 0;
}

static int add_event(struct source *source, const struct event_request *request, int_list *indexes)
{
    struct live *live = live_of(source);

    if (strcmp(request->spec, DEFAULT_EVENTS) != 0)
        return samplers_add(live->samplers, request, indexes);
    if (need_default_events(live, &request->sampling))
        return -1;
    array_each (index, &live->default_events)
        array_push(indexes, *index);
    return 0;
}

static void release_event(struct source *source, int index)
{
    samplers_release(live_of(source)->samplers, index);
}

static void wake(struct source *source, bool stop)
{
    struct capture *capture = live_of(source)->capture;

    if (capture)
        (stop ? capture_stop : capture_hurry)(capture);
}

static void abandon(struct source *source)
{
    workload_kill(&live_of(source)->workload);
}

static void pause_events(struct source *source, bool paused)
{
    samplers_pause(live_of(source)->samplers, paused);
}

static uint64_t lost_samples(struct source *source, int cpu, uint64_t records)
{
    return samplers_take_lost(live_of(source)->samplers, cpu, records, records);
}

static const struct space *look_ahead(struct source *source, int pid, uint64_t address)
{
    return arrivals_find_space(&live_of(source)->arrivals, pid, address);
}

static void look_ahead_stack(struct source *source, uint64_t id)
{
    arrivals_find_stack(&live_of(source)->arrivals, id);
}

static void note_stack(struct source *source, const struct record *record)
{
    struct hook_stacks *stacks = &live_of(source)->arrivals.stacks;

    if (record->type == HP_RECORD_STACK)
        hook_stacks_take(stacks, (const void *)record);
    else if (record->type == HP_RECORD_RIDE)
        rides_note(&stacks->rides, (const void *)record);
}

static struct hp_machine *open_machine(struct source *source)
{
    if (lockdown_hides_kernel()) {
        fail_lockdown("BPF that reads the kernel's memory");
        return NULL;
    }

    struct live *live = live_of(source);
    struct machine *machine =
        bpf_session_machine(source->run->info.bpf, &live->calls, live->options->ring_size);

    if (!machine)
        return NULL;
    samplers_mirror(live->samplers, machine_switch(machine));
    live->arrivals.stacks.naming = source->run->naming;
    live->arrivals.stacks.sink = source->run->sink;
    live->arrivals.stacks.tutor = &machine->tutor;
    return &machine->shared;
}

static void interrupt(void *stream)
{
    stream_interrupt(stream);
}

static void wind_down(struct live *live)
{
    uint64_t signal_time = stop_time();

    live->wound_down = true;
    /* Ctrl-C reaches the workload too, which may well be gone before we have reacted. */
    live->workload_ended_itself =
        capture_end(live->capture) == CAPTURE_TARGET_ENDED &&
        !(signal_time && signal_time < capture_end_time(live->capture) + CAPTURE_LAG);
    bpf_session_detach(live->source.run->info.bpf);
    workload_terminate(&live->workload);
}

static bool is_out_of_time(const struct live *live)
{
    uint64_t since = stop_time();

    if (live->capture && capture_end(live->capture) == CAPTURE_DEADLINE)
        since = capture_end_time(live->capture);
    return since && clock_now() > since + LAST_HOOK_TIME;
}

static void synchronize(struct live *live)
{
    live->synchronized_time = clock_now();
    pipeline_synchronize(live->source.run);
}

static enum pace poll_source(struct source *source)
{
    struct live *live = live_of(source);
    struct hp_run *run = source->run;
    size_t backlog = arrivals_backlog(&live->arrivals);

    if (!live->wound_down && capture_end(live->capture) != CAPTURE_RUNNING)
        wind_down(live);
    /* Lua may have been abandoned inside a C module that had changed the handlers. */
    if (!live->scripting_ended && engine_has_ended(run->engine)) {
        live->scripting_ended = true;
        signals_reinstall();
    }
    if (is_out_of_time(live))
        return PACE_SKIP_ALL;
    delivery_offer_turn(&live->delivery);
    run->info.backlog = backlog;
    prompt_serve(&run->prompt, backlog > 0);
    if (engine_has_kernel_hooks(run->engine) && clock_now() > live->synchronized_time + SYNC_PERIOD)
        synchronize(live);
    /* Skipping goes on down to half the limit, so that hooks see long stretches of samples. */
    return backlog > live->options->backlog / (run->pace == PACE_NORMAL ? 1 : 2) ? PACE_SKIP_SAMPLES
                                                                                 : PACE_NORMAL;
}

static int open_source(struct source *source)
{
    struct live *live = live_of(source);
    const struct live_options *options = live->options;
    struct hp_run *run = source->run;

    /* First, so that the child inherits no descriptor, thread, limit or handler of ours. */
    if ((options->command && workload_fork(&live->workload, options->command)) ||
        target_init(&live->target, &options->target, live->workload.pid, options->command) ||
        file_limit_raise())
        return -1;
    live->warm_up = perf_event_warm_up();
    /* As a file lists it, so that kernel frames are the same live and in replay. */
    struct build_id kernel = build_id_of_running_kernel();
    if (kernel.size)
        dso_set_list_id(&run->dsos, KERNEL_DSO_NAME, &kernel);
    probe_events_sweep();
    run->target = &live->target;
    run->definitions.files = live->target.files;
    run->info.bpf = bpf_session_new(&live->target);
    run->info.poller = bpf_session_poller(run->info.bpf);
    run->info.target_pid = target_main_pid(&live->target);
    poller_configure(run->info.poller,
                     &(struct poller_options){options->backlog, interrupt, &run->stream});
    live->delivery.run = run;
    live->arrivals = (struct arrivals){.run = run, .options = options, .delivery = &live->delivery};
    live->samplers = samplers_new(&run->events, &live->target, &options->sampling,
                                  bpf_session_filter_loader(run->info.bpf));
    return 0;
}

static int add_given_events(struct source *source)
{
    struct live *live = live_of(source);
    const struct live_options *options = live->options;
    struct hp_run *run = source->run;

    run->info.call_graph = options->sampling.call_graph_text;
    if (target_choose_children(&live->target, &options->target))
        return -1;
    if (options->delay)
        samplers_delay(live->samplers);
    array_each (request, &options->events) {
        if (samplers_add(live->samplers, request, &live->default_events))
            return -1;
    }
    run->info.given_events = (int32_t)run->events.list.count;
    return 0;
}

/* Starts the time of --duration afresh, and returns its end. */
static uint64_t schedule_stop(const struct live_options *options)
{
    uint64_t deadline = options->duration ? clock_now() + options->duration : TIME_NEVER;

    stop_schedule(deadline);
    return deadline;
}

static int prepare(struct source *source)
{
    struct live *live = live_of(source);
    struct hp_run *run = source->run;

    if (run->stream.stopped)
        return 0;
    if (!run->events.list.count && !bpf_session_has_programs(run->info.bpf) &&
        need_default_events(live, &(struct sampling){0}))
        return -1;
    /* For now, it limits the wait for the reader of a FIFO. */
    schedule_stop(live->options);
    if (live->options->delay && bpf_session_has_objects(run->info.bpf))
        log_notice("-D delays only events and kernel hooks; BPF objects run from the start");
    run->info.has_switches =
        live->options->switch_events || engine_wants(run->engine, HP_POINT_SWITCH);
    if ((live->options->all_cgroups || hp_shared(run->engine)->mentions_cgroups) &&
        run_cgroups_prepare(&run->cgroups, live->options->all_cgroups))
        return -1;
    if (run->cgroups.are_sampled)
        samplers_add_cgroups(live->samplers);
    live->riding = (struct riding){.run = run, .stacks = &live->arrivals.stacks};
    riding_prepare(&live->riding, live->samplers);
    arrivals_prepare(&live->arrivals);
    if (samplers_open(live->samplers, live->options->ring_size, run->info.has_switches))
        return -1;
    target_tell_descendants(&live->target);
    return 0;
}

static int begin(struct source *source)
{
    source->run->stream.origin = clock_now();
    source->run->info.unix_origin = (double)clock_date_of(source->run->stream.origin);
    return bpf_session_begin(source->run->info.bpf);
}

static int describe(struct live *live)
{
    struct features *features = &live->features;
    const struct event_set *events = &live->source.run->events;

    features_describe_run(features, live->options->argv, live->source.run->stream.origin,
                          (uint64_t)live->source.run->info.unix_origin);
    features_describe_events(features, events);
    array_each (event, &events->list) {
        if ((*event)->tracepoint && (*event)->role == EVENT_RECORDED) {
            const char *tracefs = tracepoints_directory();

            return tracefs ? tracing_data_encode(&features->sections[FEATURE_TRACING_DATA], events,
                                                 tracefs)
                           : -1;
        }
    }
    return 0;
}

/* Under -a, files that are held would keep the disk space of all that is deleted. */
static void note_mapping(struct source *source, const struct mmap2_record *record, uint64_t time)
{
    struct live *live = live_of(source);
    struct mapping mapping;

    if (!(record->protection & PROT_EXEC) ||
        !tasks_mapping(source->run->tasks, &record->header, &mapping))
        return;
    if (target_is_tasks(&live->target))
        strays_consider(&source->run->naming->sources.strays, record->pid, &mapping);
    target_files_note(live->target.files, record->pid, &mapping, time);
}

/* Tracking is on already, so nothing falls between this look at /proc and the stream. */
static struct chunk *what_exists(struct live *live)
{
    AUTO_BUFFER struct buffer records = {0};
    struct encoder encoder = {.out = &records, .event = live->source.run->events.list.items[0]};

    existing_encode_kernel(&encoder);
    existing_encode_tasks(&encoder, &live->target);
    /* Once the command runs, a process may end before the stream has come to these. */
    record_each (at, records.bytes, records.size) {
        if (at->type == PERF_RECORD_MMAP2)
            note_mapping(&live->source, (const void *)at, clock_now());
    }
    return chunk_from(records.bytes, records.size);
}

static const struct features *start(struct source *source)
{
    struct live *live = live_of(source);
    const struct live_options *options = live->options;
    AUTO_ARRAY sampler_list carriers = bpf_session_waiting_carriers(source->run->info.bpf);

    synchronize(live);
    if (bpf_session_attach(source->run->info.bpf) || samplers_start(live->samplers) ||
        samplers_await_loader(live->samplers, &live->workload, &carriers))
        return NULL;
    live->is_past_start = samplers_are_paused(live->samplers);
    live->capture = capture_start(
        live->samplers,
        &(struct capture_options){
            .events = &source->run->events,
            .calls = &live->calls,
            .workload_fd = live->workload.pid ? live->workload.pidfd : -1,
            .delay_end = options->delay == TIME_NEVER ? TIME_NEVER : clock_now() + options->delay,
            .deadline = schedule_stop(options),
            .backlog_limit = options->backlog,
            .alert = interrupt,
            .context = &source->run->stream,
            /* A hook that is under way still counts its event, so the file has to have that too. */
            .settle = sink_notes(source->run->sink)->size ? machine_quiesce : NULL,
        });
    if (stop_time())
        wake(source, true);
    if (!live->capture || describe(live))
        return NULL;
    live->existing = what_exists(live);
    return &live->features;
}

static int launch(struct source *source)
{
    live_of(source)->target.has_begun = true;
    runtimes_note_launch(live_of(source)->arrivals.stacks.runtimes);
    return workload_release(&live_of(source)->workload);
}

/* When no chunk is there. Records of BPF buffers need not wait for one. */
static void use_idle_time(struct live *live)
{
    struct hp_run *run = live->source.run;
    struct pollfd ready[] = {
        {.fd = capture_ready_fd(live->capture), .events = POLLIN},
        {.fd = poller_ready_fd(run->info.poller), .events = POLLIN},
    };
    /* A timer fires once the rings have been emptied up to its time. */
    uint64_t due = MIN(pipeline_next_timer(run), TIME_NEVER / 2) + CAPTURE_LAG;

    synchronize(live);
    if (clock_now() >= due) {
        capture_hurry(live->capture);
        poll(ready, 1, -1);
    } else if (delivery_take_turn(&live->delivery)) {
        pipeline_flush(run);
    } else if (!runtimes_are_alert(live->arrivals.stacks.runtimes)) {
        poll(ready, COUNT_OF(ready), clock_milliseconds_until(due));
    } else if (poll(ready, COUNT_OF(ready), ALERT_ROUND_MILLISECONDS) == 0) {
        capture_hurry(live->capture);
    }
}

/* Takes the probes into the files that the target has mapped since the last call. */
static void follow_files(struct live *live)
{
    if (!target_files_are_stirred(live->target.files))
        return;
    samplers_follow_files(live->samplers);
    bpf_session_follow_files(live->source.run->info.bpf);
    engine_follow_files(live->source.run->engine);
    target_files_rest(live->target.files, capture_end(live->capture) != CAPTURE_RUNNING);
}

/* Once the events are on, so that the end of each wait is seen. Else NULL. */
static struct chunk *list_blocked(struct live *live)
{
    struct hp_run *run = live->source.run;
    const struct target *target = &live->target;
    bool is_past_start = live->is_past_start;

    live->is_past_start = true;
    if (run->has_listed_blocked || samplers_are_paused(live->samplers))
        return NULL;
    run->has_listed_blocked = true;
    if (!live->options->switch_events && !engine_wants(run->engine, HP_POINT_BLOCKED))
        return NULL;
    /* A command has only just begun. A blocked thread is on none of the CPUs that -C chooses. */
    if ((target->workload && !is_past_start) ||
        (!target_is_tasks(target) && target->cpus.count < target->online_cpus.count))
        return NULL;
    return blocked_records(run, target, is_past_start ? clock_now() : run->stream.origin);
}

static struct chunk *next(struct source *source)
{
    struct live *live = live_of(source);
    struct hp_run *run = source->run;
    struct chunk *chunk;

    if (live->existing) {
        live->mending =
            (struct mending){.target = &live->target, .events = &run->events, .tasks = run->tasks};
        chunk = live->existing;
        live->existing = NULL;
        arrivals_begin(&live->arrivals, live->capture, chunk);
        return chunk;
    }
    left_out_explain_execs(&live->privileged_execs, &live->target, run->tasks);
    follow_files(live);
    riding_start_if_needed(&live->riding);
    arrivals_attach_runtimes(&live->arrivals);
    if ((chunk = list_blocked(live)) || (chunk = mending_next(&live->mending)))
        return chunk;
    arrivals_give_head_start(&live->arrivals, live->capture);
    /* Under a flood the buffers fill and go out by themselves. */
    if (!arrivals_backlog(&live->arrivals) || clock_now() > live->flush_time + CAPTURE_LAG) {
        pipeline_flush(run);
        live->flush_time = clock_now();
    }
    while (!(chunk = arrivals_take(&live->arrivals)))
        use_idle_time(live);
    mending_admit(&live->mending, chunk);
    run->first_enabled = samplers_first_enabled(live->samplers);
    return chunk;
}

/* What the buffers hold now. Even if time is up, hooks have until `grace_end`. */
static void deliver_last_records(struct live *live, uint64_t grace_end)
{
    poller_collect_last(live->source.run->info.poller);
    while ((clock_now() < grace_end || !is_out_of_time(live)) &&
           delivery_take_turn(&live->delivery))
        stdio_flush();
    delivery_give_up(&live->delivery);
}

static int end(struct source *source, bool is_malformed, uint64_t *end_time)
{
    struct live *live = live_of(source);

    arrivals_end(&live->arrivals);
    *end_time = is_malformed ? clock_now() : capture_end_time(live->capture);
    if (is_malformed)
        return fail_within("the kernel's records cannot be read");
    left_out_explain_execs(&live->privileged_execs, &live->target, source->run->tasks);
    source->run->info.target_text = live->target_text =
        target_describe(&live->target, source->run->tasks);
    follow_files(live);
    synchronize(live); /* while the file can still be told of losses */
    anchors_explain(&live->target, source->run->tasks);
    array_each (cpu, &live->target.online_cpus)
        pipeline_lose(source->run, samplers_take_lost(live->samplers, *cpu, UINT64_MAX, 0), *cpu,
                      *end_time);
    pipeline_lose_in_bpf(
        source->run, bpf_session_rider_skips(source->run->info.bpf), "sample",
        "the kernel drops a sample whose stack it cannot unwind, as in the middle of "
        "other BPF work; record with --call-graph auto,16K");
    deliver_last_records(live, 0);
    /* Some runtimes write their map as they exit. */
    if (source->run->options->sink.names && live->wound_down)
        workload_reap(&live->workload);
    return 0;
}

static int conclude(struct source *source)
{
    struct live *live = live_of(source);
    struct hp_run_info *info = &source->run->info;

    if (live->wound_down)
        workload_reap(&live->workload);
    if (live->workload.pid && live->workload_ended_itself)
        info->exit_status = live->workload.status;
    bpf_session_conclude(info->bpf, &(struct perfhook_result){
                                        .samples = info->counts.samples,
                                        .dropped = info->counts.dropped,
                                        .lost = info->counts.lost,
                                        .skipped = info->counts.skipped,
                                        .duration = (uint64_t)source->run->stream.now,
                                        .exit_status = info->exit_status,
                                    });
    deliver_last_records(live, clock_now() + LAST_HOOK_TIME);
    /* After hp.stop, the stream may not have come to the mappings. */
    return live->capture && !source->run->stream.stopped ? target_files_explain(live->target.files)
                                                         : 0;
}

static void close_source(struct source *source)
{
    struct live *live = live_of(source);

    capture_free(live->capture);
    live->capture = NULL;
    workload_close(&live->workload);
}

static void free_source(struct source *source)
{
    struct live *live = live_of(source);

    if (live->warm_up)
        pthread_join(live->warm_up, NULL);
    samplers_free(live->samplers);
    call_ring_close(&live->calls);
    array_free(&live->default_events);
    table_free(&live->privileged_execs.told);
    free(live->existing);
    mending_free(&live->mending);
    features_free(&live->features);
    free(live->target_text);
    target_free(&live->target);
    free(live);
}

struct source *live_source_new(const struct live_options *options)
{
    static const struct source_ops ops = {
        .has_kernel = true,
        .default_output = DEFAULT_OUTPUT,
        .open = open_source,
        .add_given_events = add_given_events,
        .prepare = prepare,
        .begin = begin,
        .start = start,
        .launch = launch,
        .next = next,
        .end = end,
        .conclude = conclude,
        .close = close_source,
        .free = free_source,
        .add_event = add_event,
        .release_event = release_event,
        .pause = pause_events,
        .look_ahead = look_ahead,
        .look_ahead_stack = look_ahead_stack,
        .machine = open_machine,
        .poll = poll_source,
        .wake = wake,
        .abandon = abandon,
        .lost_samples = lost_samples,
        .note_mapping = note_mapping,
        .note_stack = note_stack,
    };
    struct live *live = xzalloc(sizeof(*live));

    live->source.ops = &ops;
    live->options = options;
    return &live->source;
}
