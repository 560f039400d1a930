/*
 * Turns too much time, memory or recursion into a Lua error. All work through a debug hook that is
 * set only when it is needed, and that throws at every instruction of the script until its call has
 * ended, so that neither pcall nor a coroutine gets around it. One state has a budget at a time.
 */
#pragma once

#include <lua.h>

#include "script/surface.h"

/* In a protected call. `shared` has the memory limit, and is told of overruns. */
void budget_attach(lua_State *state, struct hp_shared *shared);
/* Before lua_close(). */
void budget_detach(void);

/* The hook call, or the finalizer, that is under way has had its time. Safe in a signal handler. */
void budget_end_call(enum hp_overrun overrun);
void budget_end_finalizer(enum hp_overrun overrun);
/* Whether whichever of them is running is being ended. */
bool budget_is_ending_call(void);
