/* Scripts, from the side of the run. Raw times are those of the records. */
#pragma once

#include "bpf/base/surface.h"
#include "script/surface.h"
#include "stream/state.h"

struct hp_engine;

/* Lua is given `run` to pass back through the FFI. Zero limits stand for the defaults. */
struct hp_engine *engine_new(void *run, struct hp_stream *stream, uint64_t hook_timeout,
                             uint64_t hook_memory);
/* Closing Lua runs finalizers, which may still call into the run. */
void engine_free(struct hp_engine *engine);

/* `setting` is NAME=VALUE, or a tool's flag. All settings come before the first script. */
int engine_set(struct hp_engine *engine, const char *setting);
/* Sees to --prometheus, also before the first script. */
int engine_start_prometheus(struct hp_engine *engine);
/* Runs a script's top level. `text` is as for hp_script_read(). */
int engine_load(struct hp_engine *engine, const char *text, bool is_inline);
/* After the last script: fails if a setting was for none of them. */
int engine_finish_loading(struct hp_engine *engine);
void engine_print_options(struct hp_engine *engine);

/* Fires `record_start`. Fails if a hook cancels the run. */
int engine_start(struct hp_engine *engine);
bool engine_wants(const struct hp_engine *engine, enum hp_point point);
/* Runs the hooks of a point other than `filter` and `sample`. False if one of them breaks it. */
bool engine_fire(struct hp_engine *engine, enum hp_point point, const void *argument);

/* The raw time of the next timer, or TIME_NEVER. */
uint64_t engine_next_timer(const struct hp_engine *engine);
/* Fires the timers that are due by a raw time. Returns true if it was interrupted before the last.
 */
bool engine_fire_timers(struct hp_engine *engine, uint64_t time);

/* Delivers the sample at the cursor, and those after it up to a raw time, unless interrupted. */
void engine_dispatch(struct hp_engine *engine, uint64_t until);
/* Gives the rest of the batch its verdicts without running a hook. */
void engine_skip(struct hp_engine *engine);
/* Delivers at least one record of a BPF buffer, and more until a raw time. */
void engine_deliver(struct hp_engine *engine, struct hp_bpf_records *records, uint64_t until);

/* Delivers the call at the cursor, and those after it up to the next timer. False without Lua. */
bool engine_deliver_calls(struct hp_engine *engine);

bool engine_has_kernel_hooks(const struct hp_engine *engine);
/* Gives them their settings, and looks for their faults and losses. */
void engine_synchronize(struct hp_engine *engine);
/* Starts Lua if no script has, and has it compile the rider of that `enum hp_rider_kind`. */
int engine_start_rider(struct hp_engine *engine, int kind);
bool engine_is_in_lua(const struct hp_engine *engine);
/* How often a script's module of hp.runtime has been switched on. */
uint32_t engine_own_runtimes(const struct hp_engine *engine);
/*
 * Calls one of the entries for hp.runtime, and returns its answer. It starts Lua if no script has.
 * If Lua is what has called C, that has to have allowed this; otherwise the answer is false.
 */
bool engine_call_runtime(struct hp_engine *engine, const char *entry, const void *argument);
/* Takes kernel hooks into the files that the target has mapped since the last call. */
void engine_follow_files(struct hp_engine *engine);

/* Fires `record_end`, and publishes and prints the aggregations. */
void engine_conclude(struct hp_engine *engine);
/* After that: if nothing has fired or been shown, says what was watched. */
void engine_explain_emptiness(struct hp_engine *engine, bool has_shown);

/* Starts Lua if no script has, and loads the REPL. */
int engine_prepare_prompt(struct hp_engine *engine);
/* Between two events. What it has to say, it prints. */
enum hp_line_verdict engine_evaluate(struct hp_engine *engine, struct hp_line *line);
/* While this is set, the line under way is being ended. Safe in any thread. */
void engine_cancel_line(struct hp_engine *engine, bool cancelled);
/* The client of the prompt that the running hook prints to; else zero. */
int engine_listener(const struct hp_engine *engine);

/* Loads the spec harness, before any script. */
int engine_prepare_spec(struct hp_engine *engine);
/* Lets it take its next step. False once the spec has gone, or Lua has. */
bool engine_answer_spec(struct hp_engine *engine);

/* A signal to stop has come, so the call under way has little time left. Safe in a handler. */
void engine_hurry(struct hp_engine *engine);

/* From now on no hook runs. The recording goes on. */
void engine_end_scripting(struct hp_engine *engine);
bool engine_has_ended(const struct hp_engine *engine);
bool engine_has_faulted(const struct hp_engine *engine);
