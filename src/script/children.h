/*
 * The commands that scripts run. system(), popen() and pclose() are defined here in place of
 * libc's, which ignore SIGINT and wait for ever. The command of a call that is being ended, for its
 * time or by a signal, gets one more second, then SIGTERM, then SIGKILL.
 */
#pragma once

#include "script/surface.h"

/* `shared` tells which call is under way. NULL once Lua is closing. */
void children_watch(const struct hp_shared *shared);
