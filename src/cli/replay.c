#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "bpf/session.h"
#include "cli/commands.h"
#include "cli/scripts.h"
#include "perfdata/reader.h"
#include "run/listing.h"
#include "run/outcome.h"
#include "run/prompt.h"
#include "run/selection.h"
#include "run/signals.h"
#include "script/stdio.h"

/* Freed blocks stay with malloc, or the next ones would be faulted in page by page. */
#define UNTRIMMED_HEAP (32 << 20)

struct replay_options {
    const char *input;
    struct script_options scripts;
    struct sink_options sink;
    struct prompt prompt;
};

struct replay {
    struct replay_options options;
    struct pipeline pipeline;
    struct reader *reader;
    struct selection selection;
    struct hp_bpf *bpf;
    struct buffer text;
};

#define FIELD(name) offsetof(struct replay_options, name)

static const struct flag input_flags[] = {
    {'i', "input", "FILE", "what to read (default: perf.data; - is stdin)", store_text,
     FIELD(input)},
    {0},
};

static const struct flag_group groups[] = {
    {"Input", input_flags, 0},
    {"Scripts", script_flags, FIELD(scripts)},
    {NULL, console_flags, FIELD(prompt)},
    {"Output", sink_flags, FIELD(sink)},
    {NULL, general_flags, FIELD(scripts)},
    {0},
};

static const char usage[] = "Usage: hookperf replay [options]\n\n"
                            "With no script and no -o, prints the samples.\n";

static int parse_options(struct replay_options *options, int argc, char **argv)
{
    int first_operand = flags_parse(groups, argc - 1, argv + 1, options);

    if (first_operand < 0)
        return -1;
    if (argv[1 + first_operand])
        return fail("replay takes no operand; to read a file, write -i %s",
                    argv[1 + first_operand]);
    if (options->sink.rotation.enabled && !options->sink.output)
        return fail("--switch-output needs a name for its files; add -o");
    if (options->prompt.wants_console && strcmp(options->input, "-") == 0)
        return fail("--repl and -i - both want stdin; read the recording from a file");
    return sink_options_check(&options->sink);
}

static int add_event(void *context, const struct hp_event_request *request, int_list *indexes)
{
    return selection_add(&((struct replay *)context)->selection, request, indexes);
}

static void list_samples(void *context, const struct hp_sample *samples, int count)
{
    struct replay *replay = context;

    for (int i = 0; i < count; i++) {
        listing_append(&replay->text, replay->pipeline.engine, &samples[i]);
        fwrite(replay->text.bytes, 1, replay->text.size, stdout);
        buffer_truncate(&replay->text, 0);
    }
}

static void interrupt_hooks(void *context)
{
    stdio_stop_waiting();
    engine_interrupt(((struct replay *)context)->pipeline.engine);
}

/* A file can wait, so hooks are never skipped: a signal ends the run as hp.stop() would. */
static enum pace attend(void *context)
{
    if (signals_stop_time())
        ((struct replay *)context)->pipeline.engine->shared.stopped = true;
    return PACE_NORMAL;
}

static bool keep_reading(void *context, bool will_wait)
{
    struct replay *replay = context;

    if (will_wait) {
        sink_flush(replay->pipeline.sink);
        if (!outcome_flush_stdout())
            signals_request_stop();
    } else if (replay->reader && reader_input(replay->reader)->seekable) {
        progress_show(reader_progress(replay->reader), reader_input(replay->reader)->end);
    }
    return !signals_stop_time();
}

static int open_sink(struct replay *replay, int stdout_fd)
{
    const struct sink_options *options = &replay->options.sink;
    struct pipeline *pipeline = &replay->pipeline;
    bool only_snapshots = options->keep_last.time || options->keep_last.size;
    const char *path = only_snapshots ? NULL : options->output;
    AUTO_FREE char *backup = xformat("%s.old", path ?: "");

    if (path && file_is_open_as(backup, reader_input(replay->reader)->fd))
        return fail("writing %s would move it over %s, which is the input; choose another path",
                    path, backup);
    pipeline->engine->shared.output = path;
    return sink_open(pipeline->sink, options, path, stdout_fd);
}

static void describe_sources(struct symbol_sources *sources, struct reader *reader)
{
    struct stat status;

    sources->arch = reader_description(reader)->arch ?: sources->arch;
    sources->release = reader_description(reader)->release;
    if (fstat(reader_input(reader)->fd, &status) == 0 && S_ISREG(status.st_mode))
        sources->saved_at = status.st_mtim;
}

static void connect_pipeline(struct replay *replay)
{
    const struct replay_options *options = &replay->options;
    struct pipeline *pipeline = &replay->pipeline;
    struct hp_engine *engine = pipeline->engine;

    pipeline->source = (struct pipeline_source){.context = replay, .attend = attend};
    if (!options->scripts.scripts.count && !options->sink.output && !options->sink.no_output &&
        !options->prompt.wants_console)
        pipeline->source.inspect = list_samples;
    engine->host = (struct host){.context = replay, .add_event = add_event};
    engine->shared.bpf = replay->bpf = bpf_session_new(NULL);
    describe_sources(&engine->sources, replay->reader);
    replay->selection = (struct selection){
        .events = &pipeline->events,
        .input_name = reader_input(replay->reader)->name,
        .bpf = replay->bpf,
        .may_rename = true,
    };
}

/* Everything up to `record_start`. */
static int prepare(struct replay *replay)
{
    const struct replay_options *options = &replay->options;
    struct pipeline *pipeline = &replay->pipeline;
    bool to_stdout = options->sink.output && strcmp(options->sink.output, "-") == 0;
    int stdout_fd = to_stdout ? output_take_stdout() : 0;

    if (stdout_fd < 0 || prompt_fork_console(&replay->options.prompt))
        return -1;
    stdio_install();
    replay->reader = reader_open(options->input, &pipeline->events, &pipeline->dsos,
                                 (struct input_watcher){replay, keep_reading});
    if (!replay->reader)
        return -1;
    selection_name_events(&pipeline->events);
    connect_pipeline(replay);
    if (scripts_load(pipeline->engine, &options->scripts))
        return -1;
    replay->selection.may_rename = false;
    if (bpf_session_has_objects(replay->bpf))
        log_notice("BPF programs do not run in replay, and their maps start empty");
    signals_catch(interrupt_hooks, replay);
    return open_sink(replay, stdout_fd);
}

static int begin_output(struct replay *replay)
{
    struct pipeline *pipeline = &replay->pipeline;
    struct features *features = &reader_description(replay->reader)->features;

    features_describe_events(features, &pipeline->events);
    if (sink_begin(pipeline->sink, features, pipeline->engine->shared.origin))
        return -1;
    return sink_publish(pipeline->sink);
}

static int feed_until_end(struct replay *replay)
{
    struct pipeline *pipeline = &replay->pipeline;
    uint64_t horizon = 0;

    while (horizon != TIME_NEVER && !pipeline->engine->shared.stopped) {
        struct chunk *chunk = reader_next(replay->reader);

        horizon = chunk->horizon;
        if (pipeline_feed(pipeline, chunk))
            return input_fail_damaged(reader_input(replay->reader),
                                      reader_progress(replay->reader));
        if (signals_take_cut(TIME_NEVER))
            pipeline_cut(pipeline);
        if (sink_error(pipeline->sink) || stdio_error())
            signals_request_stop();
    }
    return 0;
}

/* Reports its own failures, since there may be two: of the input and of the output. */
static bool run(struct replay *replay)
{
    struct pipeline *pipeline = &replay->pipeline;
    bool failed = feed_until_end(replay) && log_failure();
    uint64_t end_time = reader_end_time(replay->reader);

    progress_end();
    if (!pipeline->engine->shared.stopped) {
        pipeline_lose(pipeline, reader_untold_losses(replay->reader), -1, end_time);
        failed |= reader_finish(replay->reader) && log_failure();
    } else if (signals_stop_time() && !sink_error(pipeline->sink) && !stdio_error()) {
        log_notice("stopped before the end of %s", reader_input(replay->reader)->name);
    }
    failed |= pipeline_finish(pipeline, end_time) && log_failure();
    failed |= prompt_converse(&replay->options.prompt, pipeline->engine) && log_failure();
    return !failed;
}

static int replay_input(struct replay *replay)
{
    struct pipeline *pipeline = &replay->pipeline;
    struct hp_shared *shared = &pipeline->engine->shared;

    mallopt(M_TRIM_THRESHOLD, UNTRIMMED_HEAP);
    if (!replay->options.scripts.quiet)
        progress_start();
    if (prepare(replay))
        return log_failure();
    if (shared->stopped)
        return shared->stop_status;
    if (engine_start(pipeline->engine, reader_origin(replay->reader)))
        return log_failure();
    if (shared->stopped) {
        shared->output = NULL;
        return outcome_conclude(pipeline, false);
    }
    if (begin_output(replay))
        return log_failure();

    int status = outcome_conclude(pipeline, !run(replay));
    outcome_summarize(pipeline);
    return status;
}

int command_replay(int argc, char **argv)
{
    struct replay replay = {.options.input = DEFAULT_OUTPUT};
    const struct script_options *scripts = &replay.options.scripts;
    int status;

    pipeline_init(&replay.pipeline);
    if (parse_options(&replay.options, argc, argv)) {
        status = log_failure();
    } else {
        scripts_set_log_level(scripts);
        status = scripts->help ? scripts_print_help(scripts, usage, groups) : replay_input(&replay);
    }

    prompt_close(&replay.options.prompt);
    signals_forget();
    engine_close(replay.pipeline.engine);
    bpf_session_free(replay.bpf);
    pipeline_destroy(&replay.pipeline);
    selection_free(&replay.selection);
    reader_free(replay.reader);
    buffer_free(&replay.text);
    script_options_free(&replay.options.scripts);
    return status;
}
