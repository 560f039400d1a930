/*
 * For what cannot become a Lua error: a crash under raw ffi, or a C call that never returns.
 * The way out is a jump from the signal handler. The Lua state is dead after that, and is never
 * touched again, but hookperf's own state is whole, because its code was not the one running.
 */
#pragma once

#include <setjmp.h>

#include "script/surface.h"

/* The value of sigsetjmp() when the cause is not a signal's number. */
#define LAST_RESORT_STUCK (-1)

/* `shared` tells the handlers whether a hook is running. */
void last_resort_install(const struct hp_shared *shared);

/* Where to land from now on; NULL while Lua is not running. */
void last_resort_aim(sigjmp_buf *landing);

/* In a signal handler on the main thread: jumps, unless Lua is not what is running. */
void last_resort_abandon(void);

/* After landing: undoes what the abandoned code did to signals, and fails with the cause. */
int last_resort_recover(int cause);
