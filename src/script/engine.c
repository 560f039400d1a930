#include "script/engine.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/own_code.h"
#include "script/interpreter.h"

#define DEFAULT_HOOK_TIMEOUT SECOND
#define DEFAULT_HOOK_MEMORY (1 << 30)

struct hp_engine {
    struct hp_shared shared;
    void *run;
    struct hp_stream *stream;
    struct interpreter *interpreter; /* NULL until a script is loaded */
    uint64_t hook_timeout;
    int listener;
    bool is_in_lua;
    bool ended; /* scripting is over for this run */
};

struct hp_engine *engine_new(void *run, struct hp_stream *stream, uint64_t hook_timeout,
                             uint64_t hook_memory)
{
    struct hp_engine *engine = xzalloc(sizeof(*engine));

    engine->run = run;
    engine->stream = stream;
    engine->shared.time_limit = engine->hook_timeout = hook_timeout ?: DEFAULT_HOOK_TIMEOUT;
    engine->shared.memory_limit = hook_memory ?: DEFAULT_HOOK_MEMORY;
    engine->shared.next_timer = INFINITY;
    engine->shared.hurried_serial = -1;
    return engine;
}

void engine_free(struct hp_engine *engine)
{
    interpreter_free(engine->interpreter);
    /* Lua that had to be abandoned has not closed its outputs. */
    output_remove_drafts();
    free(engine);
}

static int call(struct hp_engine *engine, const char *entry, double number, const void *pointer)
{
    engine->is_in_lua = true;

    int result = interpreter_call(engine->interpreter, entry, number, pointer);

    engine->is_in_lua = engine->shared.may_reenter = false;
    engine->shared.time_limit = engine->hook_timeout;
    engine->shared.is_reporting = false;
    return result;
}

/* For the entries of set-up, which leave a message and return false when they fail. */
static int prepare(struct hp_engine *engine, const char *entry, double number, const void *pointer)
{
    if (!engine->interpreter)
        engine->interpreter = interpreter_new(engine, engine->run, &engine->shared);
    return engine->interpreter && call(engine, entry, number, pointer) > 0 ? 0 : -1;
}

int engine_set(struct hp_engine *engine, const char *setting)
{
    return prepare(engine, "set", 0, setting);
}

int engine_start_prometheus(struct hp_engine *engine)
{
    return prepare(engine, "start_prometheus", 0, NULL);
}

int engine_load(struct hp_engine *engine, const char *text, bool is_inline)
{
    return prepare(engine, "load", is_inline, text);
}

int engine_finish_loading(struct hp_engine *engine)
{
    return engine->interpreter ? prepare(engine, "finish_loading", 0, NULL) : 0;
}

void engine_print_options(struct hp_engine *engine)
{
    prepare(engine, "print_options", 0, NULL);
}

int engine_prepare_prompt(struct hp_engine *engine)
{
    return prepare(engine, "prepare_prompt", 0, NULL);
}

int engine_prepare_spec(struct hp_engine *engine)
{
    return prepare(engine, "prepare_spec", 0, NULL);
}

void engine_end_scripting(struct hp_engine *engine)
{
    engine->listener = 0;
    engine->ended = true;
}

void hp_end_scripting(struct hp_engine *engine, const char *cause)
{
    OWN_CODE;
    engine_end_scripting(engine);
    log_error("scripting ended: %s", cause);
    engine->shared.faulted = true;
    stream_interrupt(engine->stream);
}

bool engine_has_ended(const struct hp_engine *engine)
{
    return engine->ended;
}

bool engine_has_faulted(const struct hp_engine *engine)
{
    return engine->shared.faulted;
}

/* For the entries of a running recording, which goes on whatever happens in Lua. */
static bool enter(struct hp_engine *engine, const char *entry, double number, const void *pointer)
{
    int result = call(engine, entry, number, pointer);

    if (result > 0 && engine->shared.has_unfired_faults && !engine->ended)
        result = call(engine, "fire_faults", 0, NULL);
    if (result < 0)
        hp_end_scripting(engine, failure_message());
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

void engine_cancel_line(struct hp_engine *engine, bool cancelled)
{
    __atomic_store_n(&engine->shared.cancelled, cancelled, __ATOMIC_RELAXED);
}

void engine_hurry(struct hp_engine *engine)
{
    if (engine->shared.hurried_serial < 0)
        engine->shared.hurried_serial =
            is_in_hook(&engine->shared) ? engine->shared.serial : INFINITY;
}

int engine_listener(const struct hp_engine *engine)
{
    return engine->listener;
}

bool engine_answer_spec(struct hp_engine *engine)
{
    return interpreter_is_alive(engine->interpreter) && enter(engine, "answer_spec", 0, NULL);
}

uint64_t engine_next_timer(const struct hp_engine *engine)
{
    double next = engine->shared.next_timer;

    return next < 0x1p62 && !engine->ended ? engine->stream->origin + (uint64_t)next : TIME_NEVER;
}

bool engine_fire_timers(struct hp_engine *engine, uint64_t time)
{
    return !enter(engine, "advance", stream_clock_at(engine->stream, time), NULL);
}

bool engine_wants(const struct hp_engine *engine, enum hp_point point)
{
    return engine->shared.hooks[point] > 0 && !engine->ended;
}

bool engine_fire(struct hp_engine *engine, enum hp_point point, const void *argument)
{
    if (!engine_wants(engine, point))
        return true;
    engine->shared.is_reporting = point == HP_POINT_STATUS || point == HP_POINT_RECORD_END;
    if (point == HP_POINT_RECORD_START || engine->shared.is_reporting)
        engine->shared.time_limit = MAX(engine->hook_timeout, HP_GENEROUS_SECONDS * SECOND);
    return enter(engine, "fire", point, argument);
}

int engine_start(struct hp_engine *engine)
{
    if (!engine_fire(engine, HP_POINT_RECORD_START, NULL))
        return -1;
    if (engine->interpreter && !engine->ended)
        enter(engine, "started", 0, NULL);
    return 0;
}

void engine_deliver(struct hp_engine *engine, struct hp_bpf_records *records, uint64_t until)
{
    enter(engine, "deliver", stream_clock_at(engine->stream, until), records);
}

bool engine_deliver_calls(struct hp_engine *engine)
{
    if (engine_has_kernel_hooks(engine))
        enter(engine, "deliver_calls", 0, NULL);
    else if (!engine->ended) /* the saved events of a file that no hook wants */
        engine->stream->call_cursor++;
    return !engine->ended;
}

bool engine_has_kernel_hooks(const struct hp_engine *engine)
{
    return engine->shared.has_kernel_hooks && !engine->ended;
}

void engine_synchronize(struct hp_engine *engine)
{
    if (engine_has_kernel_hooks(engine))
        enter(engine, "synchronize", 0, NULL);
}

int engine_start_rider(struct hp_engine *engine, int kind)
{
    return engine->ended ? fail("scripting has ended") : prepare(engine, "start_rider", kind, NULL);
}

bool engine_is_in_lua(const struct hp_engine *engine)
{
    return engine->is_in_lua;
}

uint32_t engine_own_runtimes(const struct hp_engine *engine)
{
    return engine->shared.own_runtimes;
}

bool engine_call_runtime(struct hp_engine *engine, const char *entry, const void *argument)
{
    if (engine->is_in_lua)
        return engine->shared.may_reenter &&
               interpreter_reenter(engine->interpreter, entry, argument);
    if (!engine->ended && !engine->interpreter)
        engine->interpreter = interpreter_new(engine, engine->run, &engine->shared);
    return !engine->ended && engine->interpreter && enter(engine, entry, 0, argument);
}

void engine_follow_files(struct hp_engine *engine)
{
    if (engine_has_kernel_hooks(engine))
        enter(engine, "follow_files", 0, NULL);
}

void engine_conclude(struct hp_engine *engine)
{
    if (engine_has_kernel_hooks(engine))
        enter(engine, "conclude_kernel_hooks", 0, NULL);
    engine_fire(engine, HP_POINT_RECORD_END, NULL);
    if (engine->shared.has_prometheus && !engine->ended)
        enter(engine, "conclude_prometheus", 0, NULL);
    if (!engine->shared.has_aggregations || engine->ended)
        return;
    engine->shared.time_limit = MAX(engine->hook_timeout, HP_GENEROUS_SECONDS * SECOND);
    enter(engine, "print_aggregations", 0, NULL);
}

void engine_explain_emptiness(struct hp_engine *engine, bool has_shown)
{
    if (!engine->ended)
        enter(engine, "explain_emptiness", has_shown, NULL);
}

static bool wants_samples(const struct hp_engine *engine)
{
    return engine_wants(engine, HP_POINT_FILTER) || engine_wants(engine, HP_POINT_SAMPLE);
}

/* The first sample past the cursor that is not before the deadline. */
static int index_at(const struct hp_stream *stream, uint64_t deadline)
{
    int index = stream->cursor + 1;

    if (stream->samples[stream->count - 1].time < deadline)
        return stream->count;
    while (index < stream->count && stream->samples[index].time < deadline)
        index++;
    return index;
}

void engine_dispatch(struct hp_engine *engine, uint64_t until)
{
    struct hp_stream *stream = engine->stream;

    stream->limit = index_at(stream, MIN(until, engine_next_timer(engine)));
    if (wants_samples(engine)) {
        stream->dispatching = true;
        enter(engine, "dispatch", 0, NULL);
        stream->dispatching = false;
    } else {
        stream->cursor = stream->limit;
    }
    /* Also if that sample has stopped the run: it is where the run ends. */
    if (stream->cursor > 0)
        stream->now =
            MAX(stream->now, stream_clock_at(stream, stream->samples[stream->cursor - 1].time));
}

void engine_skip(struct hp_engine *engine)
{
    if (wants_samples(engine))
        enter(engine, "skip", 0, NULL);
    engine->stream->cursor = engine->stream->count;
}

struct hp_shared *hp_shared(struct hp_engine *engine)
{
    OWN_CODE;
    return &engine->shared;
}

void hp_print_to(struct hp_engine *engine, int32_t client)
{
    OWN_CODE;
    fflush(stdout);
    engine->listener = client;
}
