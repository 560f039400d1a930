/* Scripts, from the side of the command that runs them. */
#pragma once

#include "script/host.h"
#include "stream/events.h"
#include "stream/tasks.h"
#include "symbols/stacks.h"

struct hp_engine {
    struct hp_shared shared;
    struct host host;
    struct prelude prelude;
    struct downstream downstream;
    const struct event_set *events;
    const struct tasks *tasks;
    struct symbol_sources sources;
    struct symbolizer *symbolizer;
    struct stacks *stacks;
    struct interpreter *interpreter; /* NULL until a script is loaded */
    const char *runtime;             /* the Lua module that has its entries */
    uint64_t hook_timeout;
    int listener; /* the client of the prompt that the running hook prints to; else zero */
    bool ended;   /* scripting is over for this run */

    /* Where the functions of surface.h put what they return. */
    struct {
        int_list index_list;
        struct hp_indexes indexes;
        struct hp_event_info event;
        struct hp_frame frame;
        ARRAY(struct hp_frame) frame_list;
        struct hp_frames frames;
        char *path;
    } results;
};

struct hp_engine *engine_new(const struct event_set *events, const struct tasks *tasks);
/* Closes Lua. Its finalizers may still call the host, so this comes before the host goes. */
void engine_close(struct hp_engine *engine);
void engine_free(struct hp_engine *engine);

/* Starts Lua if no script has, and loads the REPL. */
int engine_prepare_prompt(struct hp_engine *engine);
/* Between two events. What it has to say, it prints. */
enum hp_line_verdict engine_evaluate(struct hp_engine *engine, struct hp_line *line);

/* Says why, with the failure message. The recording goes on without any hook. */
void engine_end_scripting(struct hp_engine *engine);

/* `setting` is NAME=VALUE. All settings come before the first script. */
int engine_set(struct hp_engine *engine, const char *setting);
/* Runs a script's top level. */
int engine_load(struct hp_engine *engine, const struct hp_script *script);
/* After the last script: fails if a setting was for none of them. */
int engine_finish_loading(struct hp_engine *engine);
void engine_print_options(struct hp_engine *engine);

/* Sets time 0 and fires `record_start`. Fails if a hook cancels the run. */
int engine_start(struct hp_engine *engine, uint64_t origin);

/* Fires `record_end`. */
void engine_conclude(struct hp_engine *engine);

/* Moves the clock forward to a raw time, and fires the timers on the way. */
void engine_advance(struct hp_engine *engine, uint64_t time);
/* The raw time of the next timer, or TIME_NEVER. */
uint64_t engine_next_timer(const struct hp_engine *engine);

static inline bool engine_wants(const struct hp_engine *engine, enum hp_point point)
{
    return engine->shared.hooks[point] > 0;
}

/* Runs the hooks of a point other than `filter` and `sample`. False if one of them breaks it. */
bool engine_fire(struct hp_engine *engine, enum hp_point point, const void *argument);

/*
 * Delivers the sample at the batch's cursor, and those after it up to a raw time. It may stop
 * early, so call it in a loop.
 */
void engine_dispatch(struct hp_engine *engine, uint64_t until);
/* Gives the rest of the batch its verdicts without running a hook. */
void engine_skip(struct hp_engine *engine);

/* Delivers at least one record of a BPF buffer, and more until a raw time. */
void engine_deliver(struct hp_engine *engine, struct hp_bpf_records *records, uint64_t until);

/* An address from BPF may be `ahead` of the stream, in a mapping that is still to come. */
struct location engine_locate(struct hp_engine *engine, uint64_t address, int pid, bool kernel,
                              bool ahead);

/* Makes engine_dispatch() return after the current sample. Safe in any thread and in a handler. */
static inline void engine_interrupt(struct hp_engine *engine)
{
    __atomic_store_n(&engine->shared.interrupted, true, __ATOMIC_RELAXED);
}
