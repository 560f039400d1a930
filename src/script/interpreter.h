/* The one LuaJIT state. C enters it through interpreter_call() alone, which is protected. */
#pragma once

#include "script/surface.h"

struct interpreter;

/* Loads hookperf.runtime, which is given `engine` and `run` to pass back through the FFI. */
struct interpreter *interpreter_new(void *engine, void *run, struct hp_shared *shared);
void interpreter_free(struct interpreter *interpreter);
/* False for NULL, and once Lua has had to be abandoned. */
bool interpreter_is_alive(const struct interpreter *interpreter);

/*
 * Calls the runtime's function `entry` with a number and a pointer. Returns 0 if it returns false,
 * else 1. Returns -1 if the runtime itself throws, or if Lua had to be abandoned; no call may
 * follow that. Each hook call within has `shared->time_limit`.
 */
int interpreter_call(struct interpreter *interpreter, const char *entry, double number,
                     const void *pointer);
/* The same from within a function that interpreted Lua has called, under that call's limits. */
bool interpreter_reenter(struct interpreter *interpreter, const char *entry, const void *pointer);
