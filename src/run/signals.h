/* The signals of a run, turned into requests: to stop, to start a new file, or to report. */
#pragma once

#include "base/stop.h"

enum signal_request {
    SIGNAL_CUT,    /* SIGUSR2 */
    SIGNAL_REPORT, /* SIGUSR1 */
    SIGNAL_REQUEST_COUNT,
};

/* From here on SIGUSR1 and SIGUSR2 are noted. A workload that is forked later is not affected. */
void signals_catch_requests(void);

/*
 * From here on SIGINT, SIGTERM and SIGHUP call `wake`, and a second one calls `abandon` and ends
 * the process. Both must be safe in a handler. A broken pipe or a file size limit is an error of
 * write(). Call it after forking the workload.
 */
void signals_catch(void (*wake)(void *context), void (*abandon)(void *context), void *context);
/* Signals are still caught, but those functions are no longer called. */
void signals_forget(void);

/* Puts the handlers back, after code that changed them was abandoned. */
void signals_reinstall(void);
/* SIGINT and SIGTERM end the process at once again. */
void signals_release(void);

/* Whether that signal came at or before `time`, and has not been taken yet. */
bool signals_take(enum signal_request request, uint64_t time);

/* Stops the run as one of those signals would. */
void signals_request_stop(void);
