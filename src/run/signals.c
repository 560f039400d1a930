#include "run/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "script/stdio.h"

static void (*volatile wake_function)(void *context);
static void *wake_context;
static _Atomic uint64_t stop_time;
static _Atomic uint64_t cut_time;

void signals_request_stop(void)
{
    if (!stop_time)
        stop_time = clock_now();
    stdio_stop_waiting();
    if (wake_function)
        wake_function(wake_context);
}

static void request_stop(int number)
{
    int saved_errno = errno;

    (void)number;
    signals_request_stop();
    errno = saved_errno;
}

static void request_cut(int number)
{
    (void)number;
    cut_time = clock_now();
}

bool signals_take_cut(uint64_t time)
{
    uint64_t requested = cut_time;

    return requested && requested <= time &&
           atomic_compare_exchange_strong(&cut_time, &requested, 0);
}

/* Unlike SIG_IGN, a handler is not passed on to the programs that scripts run. */
static void do_nothing(int number)
{
    (void)number;
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

void signals_catch(void (*wake)(void *context), void *context)
{
    wake_context = context;
    wake_function = wake;
    signals_reinstall();
}

void signals_reinstall(void)
{
    struct sigaction hangup;

    handle(SIGINT, request_stop);
    handle(SIGTERM, request_stop);
    if (sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN) /* as under nohup */
        handle(SIGHUP, request_stop);
    handle(SIGUSR2, request_cut);
    handle(SIGPIPE, do_nothing);
    handle(SIGXFSZ, do_nothing);
}

void signals_release(void)
{
    handle(SIGINT, SIG_DFL);
    handle(SIGTERM, SIG_DFL);
}

void signals_forget(void)
{
    wake_function = NULL;
}

uint64_t signals_stop_time(void)
{
    return stop_time;
}
