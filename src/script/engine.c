#include "script/engine.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arch.h"
#include "base/clock.h"
#include "base/log.h"
#include "script/interpreter.h"

#define DEFAULT_HOOK_TIMEOUT SECOND
#define DEFAULT_HOOK_MEMORY (1 << 30)

struct hp_engine *engine_new(const struct event_set *events, const struct tasks *tasks)
{
    struct hp_engine *engine = xzalloc(sizeof(*engine));

    engine->events = events;
    engine->tasks = tasks;
    engine->sources = (struct symbol_sources){.dsos = tasks->dsos, .arch = ARCH_NAME};
    engine->symbolizer = symbolizer_new(&engine->sources);
    engine->stacks = stacks_new(events, tasks, engine->symbolizer);
    engine->runtime = "hookperf.runtime";
    engine->hook_timeout = DEFAULT_HOOK_TIMEOUT;
    engine->shared.memory_limit = DEFAULT_HOOK_MEMORY;
    engine->shared.next_timer = INFINITY;
    engine->shared.exit_status = -1;
    return engine;
}

void engine_close(struct hp_engine *engine)
{
    interpreter_free(engine->interpreter);
    engine->interpreter = NULL;
}

void engine_free(struct hp_engine *engine)
{
    if (!engine)
        return;
    engine_close(engine);
    stacks_free(engine->stacks);
    symbolizer_free(engine->symbolizer);
    array_free(&engine->results.index_list);
    array_free(&engine->results.frame_list);
    free(engine->results.path);
    free(engine);
}

/* For the entries of set-up, which leave a message and return false when they fail. */
static int prepare(struct hp_engine *engine, const char *entry, const void *pointer)
{
    if (!engine->interpreter)
        engine->interpreter =
            interpreter_new(engine->runtime, engine, &engine->shared, engine->hook_timeout);
    if (!engine->interpreter)
        return -1;
    engine->shared.time_limit = engine->hook_timeout;

    int result = interpreter_call(engine->interpreter, entry, 0, pointer);
    engine->shared.time_limit = engine->hook_timeout;
    return result > 0 ? 0 : -1;
}

int engine_set(struct hp_engine *engine, const char *setting)
{
    return prepare(engine, "set", setting);
}

int engine_load(struct hp_engine *engine, const struct hp_script *script)
{
    return prepare(engine, "load", script);
}

int engine_finish_loading(struct hp_engine *engine)
{
    return engine->interpreter ? prepare(engine, "finish_loading", NULL) : 0;
}

void engine_print_options(struct hp_engine *engine)
{
    prepare(engine, "print_options", NULL);
}

int engine_prepare_prompt(struct hp_engine *engine)
{
    return prepare(engine, "prepare_prompt", NULL);
}

static void forget_hooks(struct hp_engine *engine)
{
    memset(engine->shared.hooks, 0, sizeof(engine->shared.hooks));
    engine->shared.next_timer = INFINITY;
}

void engine_end_scripting(struct hp_engine *engine)
{
    engine->listener = 0;
    log_error("scripting ended: %s", failure_message());
    engine->shared.faulted = true;
    engine->ended = true;
}

/* For the entries of a running recording, which goes on whatever happens in Lua. */
static bool enter(struct hp_engine *engine, const char *entry, double number, const void *pointer)
{
    int result = interpreter_call(engine->interpreter, entry, number, pointer);

    if (result < 0)
        engine_end_scripting(engine);
    if (engine->ended)
        forget_hooks(engine);
    engine->shared.time_limit = engine->hook_timeout;
    return result != 0;
}

enum hp_line_verdict engine_evaluate(struct hp_engine *engine, struct hp_line *line)
{
    if (!engine->ended)
        enter(engine, "serve", 0, line);
    else if (line->size)
        log_error("scripting has ended, so no line can run; the recording goes on");
    return line->verdict;
}

static double since_origin(const struct hp_shared *shared, uint64_t time)
{
    return (double)(int64_t)(time - shared->origin);
}

void engine_advance(struct hp_engine *engine, uint64_t time)
{
    struct hp_shared *shared = &engine->shared;
    double now = since_origin(shared, time);

    if (shared->stopped)
        return;
    if (now >= shared->next_timer)
        enter(engine, "advance", now, NULL);
    if (!shared->stopped)
        shared->now = MAX(shared->now, now);
}

uint64_t engine_next_timer(const struct hp_engine *engine)
{
    const struct hp_shared *shared = &engine->shared;

    return shared->next_timer < 0x1p62 ? shared->origin + (uint64_t)shared->next_timer : TIME_NEVER;
}

bool engine_fire(struct hp_engine *engine, enum hp_point point, const void *argument)
{
    if (!engine_wants(engine, point))
        return true;
    if (point == HP_POINT_RECORD_START || point == HP_POINT_RECORD_END)
        engine->shared.time_limit = MAX(engine->hook_timeout, HP_GENEROUS_SECONDS * SECOND);
    return enter(engine, "fire", point, argument);
}

int engine_start(struct hp_engine *engine, uint64_t origin)
{
    engine->shared.origin = origin;
    if (engine->prelude.to_start && engine->prelude.to_start(engine->prelude.context))
        return -1;
    if (!engine_fire(engine, HP_POINT_RECORD_START, NULL))
        return -1;
    if (engine->interpreter && !engine->ended)
        enter(engine, "started", 0, NULL);
    return 0;
}

void engine_conclude(struct hp_engine *engine)
{
    if (engine->prelude.to_end)
        engine->prelude.to_end(engine->prelude.context);
    engine_fire(engine, HP_POINT_RECORD_END, NULL);
}

void engine_deliver(struct hp_engine *engine, struct hp_bpf_records *records, uint64_t until)
{
    enter(engine, "deliver", since_origin(&engine->shared, until), records);
}

struct location engine_locate(struct hp_engine *engine, uint64_t address, int pid, bool kernel,
                              bool ahead)
{
    const struct space *space = kernel ? engine->tasks->kernel : tasks_space(engine->tasks, pid);

    if (ahead && !kernel && engine->host.look_ahead && !space_find(space, address))
        space = engine->host.look_ahead(engine->host.context, pid, address) ?: space;
    return location_in(space, address, kernel);
}

static bool wants_samples(const struct hp_engine *engine)
{
    return engine_wants(engine, HP_POINT_FILTER) || engine_wants(engine, HP_POINT_SAMPLE);
}

/* The first sample past the cursor that is not before the deadline. */
static int index_at(const struct hp_shared *shared, uint64_t deadline)
{
    int index = shared->cursor + 1;

    if (shared->samples[shared->count - 1].time < deadline)
        return shared->count;
    while (index < shared->count && shared->samples[index].time < deadline)
        index++;
    return index;
}

void engine_dispatch(struct hp_engine *engine, uint64_t until)
{
    struct hp_shared *shared = &engine->shared;

    engine_advance(engine, shared->samples[shared->cursor].time);
    if (shared->stopped)
        return;
    shared->limit = index_at(shared, MIN(until, engine_next_timer(engine)));
    if (wants_samples(engine)) {
        shared->interrupted = false;
        shared->dispatching = true;
        enter(engine, "dispatch", 0, NULL);
        shared->dispatching = false;
    } else {
        shared->cursor = shared->limit;
    }
    if (shared->cursor > 0)
        shared->now =
            MAX(shared->now, since_origin(shared, shared->samples[shared->cursor - 1].time));
}

void engine_skip(struct hp_engine *engine)
{
    if (engine->shared.stopped)
        return;
    if (wants_samples(engine))
        enter(engine, "skip", 0, NULL);
    engine->shared.cursor = engine->shared.count;
}
