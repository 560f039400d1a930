#include "run/run.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "bpf/session.h"
#include "run/pipeline.h"
#include "run/runtimes.h"
#include "run/signals.h"
#include "script/stdio.h"

#define SMALLEST_HEAP (1 << 20)

static struct hp_run *run_new(const struct run_options *options, struct source *source)
{
    struct hp_run *run = source->run = xzalloc(sizeof(*run));
    bool live = source->ops->has_kernel;

    run->options = options;
    run->source = source;
    run->info = (struct hp_run_info){
        .stream = &run->stream, .has_kernel = live, .live = live, .exit_status = -1};
    run->info.is_replay = !live && !source->ops->is_simulated;
    run->info.prints_json = options->json;
    run->info.shows_native = options->shows_native;
    run->info.prometheus = options->prometheus;
    run->info.tool = options->tool;
    run->info.has_prompt = options->repl || options->listen;
    run->info.is_strict = options->is_strict;
    run->info.cpu_count = (int32_t)options->cpu_count;
    run->info.saves_hooks = live && options->sink.saves_hooks;
    run->info.wants_file = !options->sink.no_output || extent_is_set(options->sink.keep_last);
    run->tasks = tasks_new(&run->dsos);
    run->order = order_new(&run->events);
    run->stitch = stitch_new(&run->events, run->order);
    run->naming = naming_new(&run->events, run->tasks, &run->stream, source, options->symfs);
    run->sink =
        sink_new(&options->sink, &run->events, run->tasks,
                 symbolizer_runtime_frames(run->naming->symbolizer), source->ops->is_simulated);
    run->engine = engine_new(run, &run->stream, options->hook_timeout, options->hook_memory);
    run->prompt = (struct prompt){.engine = run->engine, .stream = &run->stream};
    return run;
}

static void run_free(struct hp_run *run)
{
    prompt_close(&run->prompt);
    signals_forget();
    if (run->source->ops->close)
        run->source->ops->close(run->source);
    engine_free(run->engine);
    bpf_session_free(run->info.bpf);
    runtimes_free(run->runtimes);
    definitions_free(&run->definitions);
    run_cgroups_free(&run->cgroups);
    losses_free(&run->losses);
    sink_free(run->sink);
    naming_free(run->naming);
    run->source->ops->free(run->source);
    readings_free(&run->readings);
    probe_samples_free(&run->probe_samples);
    stitch_free(run->stitch);
    order_free(run->order);
    tasks_free(run->tasks);
    dso_set_free(&run->dsos);
    event_set_free(&run->events);
    array_free(&run->results.index_list);
    buffer_free(&run->results.text);
    array_free(&run->results.thread_list);
    string_pool_free(&run->results.thread_texts);
    array_each (tracepoint, &run->results.tracepoints)
        tracepoint_free(*tracepoint);
    array_free(&run->results.tracepoints);
    free(run);
}

struct runtimes *run_need_runtimes(struct hp_run *run)
{
    if (!run->runtimes && !run->options->no_runtimes)
        run->runtimes = runtimes_new(run);
    return run->runtimes;
}

int run_release_flags(struct hp_run *run, enum flag_need need)
{
    struct source *source = run->source;

    if (run->options->shared_flags && shared_flags_release(run->options->shared_flags, need))
        return -1;
    if (run->has_given_events || !source->ops->add_given_events)
        return 0;
    run->has_given_events = true;
    return source->ops->add_given_events(source);
}

/* Refuses a flag for results that no script has. */
static int check_result_flags(const struct hp_run *run)
{
    const struct run_options *options = run->options;
    const struct hp_shared *shared = hp_shared(run->engine);
    const char *subject = options->tool ?: "this run";

    /* A prompt may yet add one that has. */
    if (options->repl || options->listen)
        return 0;
    if (options->json && !shared->can_print_json)
        return fail("--json: %s has no results to print as JSON; leave it out, or use `hookperf "
                    "jsonl` for the samples. A script takes it with hp.columns or hp.prints_json",
                    subject);
    if (options->prometheus && !shared->has_metrics)
        return fail("--prometheus: %s has no aggregation with a name; make one, as with hp.sum "
                    "\"calls\" or a one-liner's count(), or use `hookperf metrics` for the samples",
                    subject);
    return 0;
}

/* Opens the source, and runs the scripts' top levels. */
static int load(struct hp_run *run)
{
    const struct run_options *options = run->options;

    if (options->symfs && !file_allows(options->symfs, X_OK))
        return fail("--symfs: cannot use %s: %m; name a directory", options->symfs);
    if (options->hook_memory && options->hook_memory < SMALLEST_HEAP)
        return fail("--hook-memory: Lua needs at least 1M");
    if (run->source->ops->open(run->source))
        return -1;

    const struct shared_flags *shared = options->shared_flags;
    bool waits_for_options = shared && shared_flags_withhold(shared, NEEDED_FOR_EVENTS);

    if (!waits_for_options && run_release_flags(run, NEEDED_FOR_EVENTS))
        return -1;
    array_each (setting, &options->settings) {
        if (engine_set(run->engine, *setting))
            return -1;
    }
    if (options->prometheus && !run->info.describing && engine_start_prometheus(run->engine))
        return -1;
    array_each (script, &options->scripts) {
        if (!run->stream.stopped && engine_load(run->engine, script->text, script->is_inline))
            return -1;
    }
    if (run->stream.stopped || run->info.describing)
        return 0;
    if (run_release_flags(run, NEEDED_TO_START) || engine_finish_loading(run->engine))
        return -1;
    return check_result_flags(run);
}

/* A run that keeps a window from the start writes only snapshots, and -o is the stem of their
 * names. */
static int open_sink(struct hp_run *run, int stdout_fd)
{
    const struct sink_options *options = &run->options->sink;
    const char *path = options->output ?: run->source->ops->default_output;

    /* A file has to have an event, and its task records need the layout of the first. */
    if (sink_notes(run->sink)->size && !event_set_first_recorded(&run->events)) {
        run->events.list.items[0]->role = EVENT_RECORDED;
        run->events.list.items[0]->is_tracking = true;
    }

    bool has_events = event_set_first_recorded(&run->events);
    bool has_window = sink_keeps_window(run->sink);

    if (!has_events && options->output)
        log_notice("there are only BPF programs and no events, so %s is not written; add an -e, "
                   "or keep what kernel hooks see with --save",
                   options->output);
    else if (has_events && has_window && (options->rotation.enabled || sink_is_stdout(options)))
        return fail("a script calls hp.keep_last, so only snapshots are written; "
                    "leave out --switch-output and -o -");
    else if (has_window && options->output && !extent_is_set(options->keep_last))
        log_notice("a script calls hp.keep_last, so only snapshots are written, and not %s",
                   options->output);
    run->info.output = has_events && !has_window && !options->no_output ? path : NULL;
    /* A copy of the stack is of no use without the binaries. */
    for (size_t i = 0; options->names && i < run->events.list.count; i++)
        event_set_unwind_on_arrival(&run->events, run->events.list.items[i]);
    if (options->names || run->naming->sources.saved)
        sink_save_names(run->sink, run->naming->symbolizer);
    return sink_open(run->sink, run->info.output, stdout_fd);
}

static void wake_to_serve(void *context)
{
    struct source *source = context;

    source->ops->wake(source, false);
}

static void wake_to_stop(void *context)
{
    if (stop_signal())
        engine_hurry(((struct hp_run *)context)->engine);
    pipeline_wake_to_stop(context);
}

static void abandon(void *context)
{
    struct source *source = ((struct hp_run *)context)->source;

    if (source->ops->abandon)
        source->ops->abandon(source);
}

/* Everything up to `record_start`, unless a top level stops the run. */
static int prepare(struct hp_run *run)
{
    const struct run_options *options = run->options;
    struct source *source = run->source;
    int stdout_fd = sink_is_stdout(&options->sink) ? output_take_stdout() : 0;

    if (stdout_fd < 0 || (options->repl && prompt_fork_console(&run->prompt)))
        return -1;
    stdio_install();
    if (!source->ops->is_simulated)
        signals_catch_requests();
    if (load(run) || source->ops->prepare(source))
        return -1;
    if (run->stream.stopped)
        return 0;
    if (!source->ops->is_simulated)
        signals_catch(wake_to_stop, abandon, run);
    /* A source that cannot be woken for a line serves the prompt when it has ended. */
    if (source->ops->wake && prompt_open(&run->prompt, options->listen, wake_to_serve, source))
        return -1;
    return open_sink(run, stdout_fd);
}

/* Returns an exit status. */
static int launch(struct hp_run *run)
{
    struct source *source = run->source;
    const struct features *features = source->ops->start(source);

    /* No earlier, since whoever reads a tool's heading from a pipe takes it to be watching. */
    stdio_flush();
    run->shown_at_launch = stdio_shown();
    if (!features ||
        sink_begin(run->sink, features, run->stream.origin + (uint64_t)run->info.start))
        return log_failure();

    int status = source->ops->launch ? source->ops->launch(source) : 0;
    if (status) {
        log_failure();
        return status;
    }
    return sink_publish(run->sink) ? log_failure() : 0;
}

static void serve_signals(struct hp_run *run, uint64_t time)
{
    if (signals_take(SIGNAL_CUT, time))
        pipeline_cut(run);
    if (!signals_take(SIGNAL_REPORT, time) || stop_time())
        return;
    if (engine_wants(run->engine, HP_POINT_STATUS))
        pipeline_fire(run, HP_POINT_STATUS, NULL);
    else
        log_notice("SIGUSR1 has no effect: no script has a `status` hook");
}

/* Reports its own failures, since there may be two: of the input and of the output. */
static bool feed_to_end(struct hp_run *run)
{
    struct source *source = run->source;
    bool is_malformed = false;
    uint64_t end_time;

    for (uint64_t horizon = 0; horizon != TIME_NEVER && !is_malformed;) {
        struct chunk *chunk = source->ops->next(source);

        horizon = chunk->horizon;
        is_malformed = pipeline_feed(run, chunk);
        /* A live stream lags, and a signal waits until the stream has reached its moment. */
        if (!is_malformed)
            serve_signals(run, run->info.has_kernel ? horizon : TIME_NEVER);
    }

    bool failed = source->ops->end(source, is_malformed, &end_time) && log_failure();
    run->naming->sources.is_recording = false;
    failed |= pipeline_finish(run, end_time) && log_failure();
    return !failed;
}

static int exit_status(const struct hp_run *run)
{
    if (run->stop_status || run->info.exit_status > 0)
        return run->stop_status ?: run->info.exit_status;
    return engine_has_faulted(run->engine) ? EXIT_HOOK_FAULTED : 0;
}

/* Fires `record_end`, and returns the exit status. `failed` is for what has been reported. */
static int conclude(struct hp_run *run, bool failed)
{
    failed |= run->source->ops->conclude(run->source) && log_failure();
    prompt_close_console(&run->prompt);
    pipeline_synchronize(run);
    engine_conclude(run->engine);
    failed |= sink_add_postscript(run->sink) && log_failure();

    /* Nothing is left to lose, so a signal may now end the wait for a reader that has stalled. */
    stdio_flush();
    if (run->info.tool && run->info.target_text && !failed &&
        !bpf_session_has_objects(run->info.bpf))
        engine_explain_emptiness(run->engine, stdio_shown() > run->shown_at_launch);
    if (stdio_is_holding())
        signals_release();

    int stdout_error = stdio_drain();
    /* EIO is a terminal that has hung up. */
    if (stdout_error && stdout_error != EPIPE && stdout_error != EIO) {
        log_error("cannot write what scripts print: %s; redirect stdout elsewhere",
                  stdout_error == ETIMEDOUT ? OUTPUT_STALLED : strerror(stdout_error));
        failed = true;
    }
    return failed ? EXIT_CANNOT_RUN : exit_status(run);
}

/* One line on what was kept, and one for each kind of sample that hooks did not see. */
static void summarize(struct hp_run *run)
{
    const struct hp_run_info *info = &run->info;
    const struct hp_counts *counts = &info->counts;
    AUTO_BUFFER struct buffer line = {0};

    if (run->source->ops->is_simulated || stdio_flush() == EPIPE || sink_error(run->sink))
        return;

    AUTO_FREE char *dropped =
        counts->dropped ? xformat(" kept, %" PRIu64 " dropped", counts->dropped) : NULL;
    AUTO_FREE char *contents =
        sink_describe_contents(counts->samples, dropped ?: "", run->saved_events);
    buffer_printf(&line, "%s; wrote %s to ", contents,
                  format_size(sink_bytes_written(run->sink)).text);
    if (sink_retired_files(run->sink) > 1)
        log_notice("%s%" PRIu64 " files", line.bytes, sink_retired_files(run->sink));
    else if (info->output)
        log_notice("%s%s", line.bytes, strcmp(info->output, "-") == 0 ? "stdout" : info->output);
    losses_tell(&run->losses);
    if (counts->skipped)
        log_notice("hooks were too slow to see %" PRIu64
                   " samples; make them faster, or raise --backlog",
                   counts->skipped);
    quality_report(run->naming);
}

static int life_cycle(struct hp_run *run)
{
    if (prepare(run))
        return log_failure();
    if (run->stream.stopped && run->info.saves_hooks)
        log_notice("the script has ended before a recording began, so --save writes nothing");
    if (run->stream.stopped)
        return run->stop_status;
    if (run->source->ops->begin(run->source) || engine_start(run->engine))
        return log_failure();
    if (run->stream.stopped || stop_time()) {
        run->info.output = NULL;
        return conclude(run, false);
    }

    int status = launch(run);
    if (status)
        return status;
    status = conclude(run, !feed_to_end(run));
    summarize(run);
    return status;
}

int run_to_end(const struct run_options *options, struct source *source)
{
    struct hp_run *run = run_new(options, source);
    int status = life_cycle(run);

    run_free(run);
    return status;
}

int run_tests(const struct run_options *options, bool *faulted)
{
    struct hp_run *run = run_new(options, fed_source_new(-1, 0));
    int status = load(run) ?: run->source->ops->prepare(run->source);

    if (status == 0) {
        pipeline_fire_test(run);
        *faulted = engine_has_faulted(run->engine);
        status = exit_status(run);
    }
    run_free(run);
    return status;
}

int run_print_help(const struct run_options *options)
{
    struct hp_run *run = run_new(options, fed_source_new(-1, 0));

    run->info.describing = true;

    int status = load(run) ? log_failure() : 0;
    if (status == 0)
        engine_print_options(run->engine);
    run_free(run);
    return status;
}
