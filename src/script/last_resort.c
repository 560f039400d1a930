#include "script/last_resort.h"

#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/own_code.h"

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

static const struct hp_shared *watched;
static sigjmp_buf *volatile landing_place;
static struct sigaction earlier_actions[NSIG];
static sigset_t usual_mask;

void last_resort_abandon(void)
{
    if (landing_place && !own_code_depth)
        siglongjmp(*landing_place, LAST_RESORT_STUCK);
}

static void on_crash(int number, siginfo_t *info, void *context)
{
    static const char message[] = "hookperf: crashed in its own code, which is a bug in hookperf; "
                                  "`hookperf replay` reads what was recorded\n";
    bool sent_by_other = info->si_code <= 0 && info->si_pid != getpid();

    (void)context;
    if (!sent_by_other && landing_place && !own_code_depth &&
        (is_in_hook(watched) || watched->finalizer))
        siglongjmp(*landing_place, number);
    if (!sent_by_other)
        (void)!write(STDERR_FILENO, message, sizeof(message) - 1);
    /* A fault happens again on return, which leaves a true core dump or sanitizer report. */
    sigaction(number, &earlier_actions[number], NULL);
    if (info->si_code <= 0 || number == SIGTRAP || number == SIGSYS)
        raise(number);
}

void last_resort_install(const struct hp_shared *shared)
{
    /* The crash may be that the stack is full. */
    static char spare_stack[256 << 10];
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    bool installed = watched;

    watched = shared;
    if (installed)
        return;
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof(spare_stack)}, NULL);
    pthread_sigmask(SIG_SETMASK, NULL, &usual_mask);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &action, &earlier_actions[crash_signals[i]]);
}

void last_resort_aim(sigjmp_buf *landing)
{
    landing_place = landing;
}

int last_resort_recover(int cause)
{
    const char *hook = watched->running ?: "a script";

    landing_place = NULL;
    pthread_sigmask(SIG_SETMASK, &usual_mask, NULL);
    if (cause != LAST_RESORT_STUCK)
        return fail("%s crashed with SIG%s; check what it does through ffi or a C module", hook,
                    sigabbrev_np(cause));
    if (is_in_hook(watched) && watched->hurried_serial == watched->serial)
        return fail(
            "%s is stuck in a call that cannot be interrupted, and the run was told to stop", hook);
    if (is_in_hook(watched) || watched->finalizer)
        return fail("%s is stuck in a call that cannot be interrupted, such as a C function or a "
                    "pattern match; if it only needs more time, raise --hook-timeout",
                    hook);
    return fail("a finalizer did not return, after %s", hook);
}
