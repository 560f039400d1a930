/* The one LuaJIT state. C enters it through interpreter_call() alone, which is protected. */
#pragma once

#include "base/ctypes.h"

struct interpreter;

/* Loads lua/hookperf/runtime.lua, which is given `engine` to pass back through the FFI. */
struct interpreter *interpreter_new(void *engine);
void interpreter_free(struct interpreter *interpreter);

/*
 * Calls the runtime's function `entry` with a number and a pointer. Returns 0 if it returns false,
 * else 1; or -1 if it throws, which is never a hook's doing, since each runs in a frame of its own.
 */
int interpreter_call(struct interpreter *interpreter, const char *entry, double number,
                     const void *pointer);
