#include <string.h>

#include "base/log.h"
#include "cli/commands.h"
#include "events/tracepoints.h"
#include "perfdata/tracing_data.h"
#include "run/live.h"
#include "run/outcome.h"
#include "run/signals.h"

static int declare_events(struct recording *recording)
{
    struct pipeline *pipeline = &recording->pipeline;

    array_each (request, &recording->options.events) {
        if (samplers_add(recording->samplers, request, &recording->default_events))
            return -1;
    }
    if (scripts_load(pipeline->engine, &recording->options.scripts))
        return -1;
    if (pipeline->events.list.count || bpf_session_has_objects(recording->bpf))
        return 0;
    return recording_need_default_events(recording, &(struct sampling){0});
}

static bool writes_to_stdout(const struct record_options *options)
{
    return options->sink.output && strcmp(options->sink.output, "-") == 0;
}

static int open_sink(struct recording *recording, int stdout_fd)
{
    const struct sink_options *options = &recording->options.sink;
    struct pipeline *pipeline = &recording->pipeline;
    bool keeps_window =
        sink_keeps_window(pipeline->sink) || options->keep_last.time || options->keep_last.size;
    const char *path = NULL;

    if (!event_set_first_recorded(&pipeline->events)) {
        if (options->output)
            log_notice("there are only BPF programs and no events, so %s is not written; add an -e",
                       options->output);
    } else if (!keeps_window && !options->no_output) {
        path = options->output ?: DEFAULT_OUTPUT;
    } else if (options->rotation.enabled || writes_to_stdout(&recording->options)) {
        return fail("a script calls hp.keep_last, so only snapshots are written; "
                    "leave out --switch-output and -o -");
    }
    pipeline->engine->shared.output = path;
    return sink_open(pipeline->sink, options, path, stdout_fd);
}

/* Everything up to `record_start`. */
static int prepare(struct recording *recording)
{
    struct record_options *options = &recording->options;
    struct pipeline *pipeline = &recording->pipeline;
    struct hp_shared *shared = &pipeline->engine->shared;
    int stdout_fd = writes_to_stdout(options) ? output_take_stdout() : 0;

    /* First, so that the child inherits no descriptor, thread, limit or handler of ours. */
    if (stdout_fd < 0 || prompt_fork_console(&options->prompt) ||
        (options->command && workload_fork(&recording->workload, options->command)))
        return -1;
    if (target_init(&recording->target, &options->target, recording->workload.pid))
        return -1;
    probe_events_sweep();
    recording->bpf = bpf_session_new(&recording->target);
    recording->samplers = samplers_new(&pipeline->events, &recording->target, &options->sampling,
                                       bpf_session_filter_loader(recording->bpf));
    recording_connect(recording);
    if (declare_events(recording))
        return -1;
    if (shared->stopped)
        return 0;
    shared->has_switches =
        options->switch_events || engine_wants(pipeline->engine, HP_POINT_SWITCH);
    if (samplers_open(recording->samplers, options->ring_size, shared->has_switches))
        return -1;
    signals_catch(recording_stop, recording);
    if (prompt_open(&options->prompt, pipeline->engine, recording_wake, recording))
        return -1;
    return open_sink(recording, stdout_fd);
}

static int describe(struct recording *recording, char **argv)
{
    struct features *features = &recording->features;
    const struct event_set *events = &recording->pipeline.events;

    features_describe_run(features, argv, recording->pipeline.engine->shared.origin);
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

/* From `record_start` to a running workload. Returns an exit status. */
static int launch(struct recording *recording, char **argv)
{
    struct pipeline *pipeline = &recording->pipeline;

    if (bpf_session_attach(recording->bpf) || recording_start(recording) ||
        describe(recording, argv) ||
        sink_begin(pipeline->sink, &recording->features, pipeline->engine->shared.origin))
        return log_failure();

    int status = workload_release(&recording->workload);
    if (status) {
        log_failure();
        return status;
    }
    return sink_publish(pipeline->sink) ? log_failure() : 0;
}

static int record(struct recording *recording, char **argv)
{
    struct pipeline *pipeline = &recording->pipeline;
    struct hp_shared *shared = &pipeline->engine->shared;

    if (prepare(recording))
        return log_failure();
    if (shared->stopped)
        return shared->stop_status;

    if (engine_start(pipeline->engine, clock_now()))
        return log_failure();
    outcome_flush_stdout();
    if (shared->stopped || signals_stop_time()) {
        shared->output = NULL;
        prompt_close_console(&recording->options.prompt);
        return outcome_conclude(pipeline, false);
    }

    int status = launch(recording, argv);
    if (status)
        return status;

    bool failed = recording_run(recording) && log_failure();
    prompt_close_console(&recording->options.prompt);
    status = outcome_conclude(pipeline, failed);
    outcome_summarize(pipeline);
    return status;
}

int command_record(int argc, char **argv)
{
    struct recording recording = {0};
    int status;

    pipeline_init(&recording.pipeline);
    if (record_options_parse(&recording.options, argc, argv)) {
        status = log_failure();
    } else {
        scripts_set_log_level(&recording.options.scripts);
        status = recording.options.scripts.help ? record_options_print_help(&recording.options)
                                                : record(&recording, argv);
    }

    prompt_close(&recording.options.prompt);
    signals_forget();
    capture_free(recording.capture);
    recording.capture = NULL;
    workload_close(&recording.workload);
    engine_close(recording.pipeline.engine);
    bpf_session_free(recording.bpf);
    samplers_free(recording.samplers);
    array_free(&recording.default_events);
    pipeline_destroy(&recording.pipeline);
    features_free(&recording.features);
    target_free(&recording.target);
    record_options_free(&recording.options);
    return status;
}
