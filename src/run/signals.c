#include "run/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/output.h"

/* timeout(1) and sudo send one signal by two routes. What comes this soon is not a second one. */
#define ECHO_TIME (100 * MILLISECOND)

static void (*volatile wake_function)(void *context);
static void (*volatile abandon_function)(void *context);
static void *function_context;
static _Atomic uint64_t request_times[SIGNAL_REQUEST_COUNT];

static void handle(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};

    /* The watchdog may jump out of whatever it interrupts. */
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

static void request_stop(int number)
{
    stop_request(number);
    if (wake_function)
        wake_function(function_context);
}

void signals_request_stop(void)
{
    request_stop(0);
}

static void end_at_once(int number)
{
    static const char message[] = "hookperf: ended at once by a second signal; `hookperf replay` "
                                  "reads what was recorded\n";

    output_remove_drafts();
    if (abandon_function)
        abandon_function(function_context);
    stop_write(STDERR_FILENO, message, strlen(message), 0);
    handle(number, SIG_DFL);
    raise(number);
    /* The first process of a container ignores a signal that it does not handle. */
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    _exit(128 + number);
}

static void on_stop(int number)
{
    int saved_errno = errno;

    /* A closing terminal sends SIGHUP more than once, and systemd sends it after SIGTERM. */
    if (stop_signal() && number != SIGHUP && clock_now() > stop_signal_time() + ECHO_TIME)
        end_at_once(number);
    request_stop(number);
    errno = saved_errno;
}

static void on_request(int number)
{
    request_times[number == SIGUSR1 ? SIGNAL_REPORT : SIGNAL_CUT] = clock_now();
}

bool signals_take(enum signal_request request, uint64_t time)
{
    uint64_t requested = request_times[request];

    return requested && requested <= time &&
           atomic_compare_exchange_strong(&request_times[request], &requested, 0);
}

/* Unlike SIG_IGN, a handler is not passed on to the programs that scripts run. */
static void do_nothing(int number)
{
    (void)number;
}

static void handle_unless_ignored(int number, void (*handler)(int))
{
    struct sigaction present;

    if (sigaction(number, NULL, &present) || present.sa_handler != SIG_IGN)
        handle(number, handler);
}

void signals_catch_requests(void)
{
    handle_unless_ignored(SIGUSR1, on_request);
    handle_unless_ignored(SIGUSR2, on_request);
}

void signals_catch(void (*wake)(void *context), void (*abandon)(void *context), void *context)
{
    function_context = context;
    wake_function = wake;
    abandon_function = abandon;
    signals_reinstall();
}

void signals_reinstall(void)
{
    handle(SIGINT, on_stop);
    handle(SIGTERM, on_stop);
    handle_unless_ignored(SIGHUP, on_stop); /* as under nohup */
    handle(SIGUSR1, on_request);
    handle(SIGUSR2, on_request);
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
    abandon_function = NULL;
}
