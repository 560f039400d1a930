#include "cli/stage.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "bpf/filter_events.h"
#include "cli/dry_run.h"
#include "cli/scripts.h"
#include "events/probe_spec.h"
#include "events/sampling.h"
#include "script/interpreter.h"
#include "stream/window.h"

struct stage {
    struct script_options scripts;
    uint64_t target_pid;
    struct dry_run run;
    bool keeps_window;
};

static const struct flag target_flags[] = {
    {0, "target", "PID", "what hp.target.pid is", store_count, offsetof(struct stage, target_pid)},
    {0},
};

static const struct flag_group groups[] = {
    {NULL, script_flags, offsetof(struct stage, scripts)},
    {NULL, target_flags, 0},
    {0},
};

static int add_one(struct event_set *events, const char *spec, const char *chosen_name,
                   int_list *indexes)
{
    struct probe_spec probe = {0};
    int result = probe_spec_prefix(spec) ? probe_spec_parse(&probe, spec) : 0;

    if (result == 0) {
        const char *name = chosen_name ?: probe.name ?: spec;

        array_push(indexes, event_set_add(events, name, &(struct perf_event_attr){0})->index);
    }
    probe_spec_free(&probe);
    return result;
}

/* The spec is of one event or filter: lua/hookperf/testing/stage/catalog.lua takes lists apart. */
static int add_event(void *context, const struct hp_event_request *request, int_list *indexes)
{
    struct dry_run *run = &((struct stage *)context)->run;
    struct sampling sampling = {0};
    string_list specs = {0};

    if (request->call_graph && sampling_parse_call_graph(&sampling, request->call_graph))
        return -1;

    int result = filter_events_expand(run->engine->shared.bpf, request->spec, &specs);
    array_each (spec, &specs)
        result = result ?: add_one(&run->events, *spec, request->name, indexes);
    string_list_free(&specs);
    return result;
}

static int keep_last(void *context, const char *window)
{
    if (extent_parse(window, &(struct extent){0}))
        return -1;
    ((struct stage *)context)->keeps_window = true;
    return 0;
}

static bool keeps_window(void *context)
{
    return ((struct stage *)context)->keeps_window;
}

/* Out of the way of a script that reads stdin, and of the programs that it starts. */
static int take_channel(void)
{
    struct stat status;

    if (fstat(STDIN_FILENO, &status) || !S_ISSOCK(status.st_mode))
        return fail(STAGE_FLAG " is for hookperf.testing, which starts it by itself");

    int channel = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (channel < 0 || dup2(nothing, STDIN_FILENO) < 0)
        return fail_errno("cannot take over stdin");
    return channel;
}

static int serve(struct hp_engine *engine, int channel)
{
    int result;

    do {
        engine->shared.time_limit = engine->hook_timeout;
        result = interpreter_call(engine->interpreter, "answer", channel, NULL);
    } while (result > 0);
    return result ? fail_within("scripting ended") : 0;
}

static int load_and_serve(struct stage *stage)
{
    struct hp_engine *engine = stage->run.engine;
    AUTO_CLOSE int channel = take_channel();

    engine->runtime = "hookperf.testing.stage";
    engine->host = (struct host){.context = stage, .add_event = add_event};
    engine->downstream =
        (struct downstream){.context = stage, .keep_last = keep_last, .keeps_window = keeps_window};
    engine->shared.target_pid = (int32_t)stage->target_pid;
    if (channel < 0 || scripts_load(engine, &stage->scripts))
        return -1;
    return engine->interpreter ? serve(engine, channel) : fail(STAGE_FLAG " needs a script");
}

int stage_run(int argc, char **argv)
{
    struct stage stage = {0};
    int status = 0;

    dry_run_init(&stage.run);
    if (flags_parse(groups, argc, argv, &stage) < 0 || load_and_serve(&stage))
        status = log_failure();
    dry_run_destroy(&stage.run);
    event_set_free(&stage.run.events);
    script_options_free(&stage.scripts);
    return status;
}
