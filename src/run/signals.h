/* The signals that end a run, turned into a request to stop. */
#pragma once

#include "base/ctypes.h"

/*
 * From here on SIGINT, SIGTERM and SIGHUP call `wake`, which must be safe in a handler, and a
 * broken pipe or a file size limit is an error of write(). Call it after forking the workload.
 */
void signals_catch(void (*wake)(void *context), void *context);
/* Signals are still caught, but `wake` is no longer called. */
void signals_forget(void);

/* Puts the handlers back, after code that changed them was abandoned. */
void signals_reinstall(void);
/* SIGINT and SIGTERM end the process at once again. */
void signals_release(void);

/* Whether a SIGUSR2 came at or before `time` that has not been taken yet. */
bool signals_take_cut(uint64_t time);

/* Stops the run as one of those signals would. */
void signals_request_stop(void);

/* When the first request came; zero if none has. */
uint64_t signals_stop_time(void);
