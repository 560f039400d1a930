#include "script/watchdog.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/own_code.h"
#include "base/thread.h"

#define ALARM_SIGNAL SIGVTALRM
#define STUCK_AFTER (2 * SECOND)    /* past the limit */
#define LAST_CALL_TIME (2 * SECOND) /* for the call that a signal to stop finds under way */
#define LONGEST_TICK (50 * MILLISECOND)

struct watchdog {
    const struct hp_shared *shared;
    struct watchdog_alarms alarms;
    uint64_t tick;
    pthread_t watched, thread;
    clockid_t watched_clock; /* of its CPU time */
    int quit_fd;

    atomic_bool watching;
    _Atomic uint64_t entries;
    _Atomic uint64_t overdue_step;
    _Atomic double overdue_finalizer; /* zero when it is the call itself that is overdue */
    _Atomic enum hp_overrun overrun;
    atomic_bool stuck;
};

/* What has been charged. In ticks, not by the clock: the whole process may have stood still. */
struct account {
    uint64_t step;
    uint64_t call, since_signal;
    double finalizer_id;
    uint64_t finalizer;
};

/* What the watched thread had done at the last tick. */
struct progress {
    uint64_t cpu_time;
    unsigned own_calls;
};

static struct watchdog *volatile the_watchdog;

/* Stays the same for as long as one hook call, or one stretch between two, lasts. */
static uint64_t current_step(const struct watchdog *watchdog)
{
    return (uint64_t)(*(const volatile double *)&watchdog->shared->serial) + watchdog->entries;
}

static void sound(const struct watchdog *watchdog)
{
    /* The call may have ended while the signal was on its way. */
    if (!watchdog->watching || watchdog->overdue_step != current_step(watchdog) ||
        (watchdog->overdue_finalizer && watchdog->overdue_finalizer != watchdog->shared->finalizer))
        return;
    if (watchdog->stuck)
        watchdog->alarms.stuck();
    else if (watchdog->overdue_finalizer)
        watchdog->alarms.overdue_finalizer(watchdog->overrun);
    else
        watchdog->alarms.overdue(watchdog->overrun);
}

static void on_alarm(int number)
{
    int saved_errno = errno;

    (void)number;
    if (the_watchdog)
        sound(the_watchdog);
    errno = saved_errno;
}

static void raise_alarm(struct watchdog *watchdog, const struct account *account,
                        enum hp_overrun overrun, uint64_t excess)
{
    watchdog->overdue_step = account->step;
    watchdog->overdue_finalizer = account->finalizer ? account->finalizer_id : 0;
    watchdog->overrun = overrun;
    watchdog->stuck = excess >= STUCK_AFTER;
    pthread_kill(watchdog->watched, ALARM_SIGNAL);
}

/*
 * How much of the last tick is the hook's. In hookperf's own code, that leaves out waits, one-off
 * work, and all but the start of a long call. What remains is the cost of calling again and again.
 */
static uint64_t time_to_charge(const struct watchdog *watchdog, struct progress *progress)
{
    struct progress before = *progress;

    *progress = (struct progress){clock_read(watchdog->watched_clock), own_code_calls};
    if (!own_code_depth)
        return watchdog->tick;
    if (one_off_work_depth || progress->own_calls == before.own_calls)
        return 0;
    return MIN(progress->cpu_time - before.cpu_time, watchdog->tick);
}

static void charge(struct watchdog *watchdog, struct account *account, uint64_t time)
{
    const volatile struct hp_shared *shared = watchdog->shared;
    uint64_t limit = shared->time_limit;
    double finalizer = shared->finalizer;

    /* A finalizer that is over within a tick is part of the call that it interrupted. */
    account->finalizer =
        finalizer && finalizer == account->finalizer_id ? account->finalizer + time : 0;
    account->finalizer_id = finalizer;
    if (!account->finalizer && shared->collecting)
        return;
    if (!account->finalizer)
        account->call += time;
    if (shared->hurried_serial == shared->serial && !shared->is_reporting)
        account->since_signal += time;

    uint64_t charged = account->finalizer ?: account->call;
    if (charged >= limit || shared->cancelled)
        raise_alarm(watchdog, account, shared->cancelled ? HP_OVERRUN_INTERRUPT : HP_OVERRUN_TIME,
                    charged - MIN(charged, limit));
    else if (account->since_signal >= LAST_CALL_TIME)
        raise_alarm(watchdog, account, HP_OVERRUN_STOP, account->since_signal - LAST_CALL_TIME);
}

static void *run(void *argument)
{
    struct watchdog *watchdog = argument;
    struct pollfd quit = {.fd = watchdog->quit_fd, .events = POLLIN};
    struct account account = {0};
    struct progress progress = {0};

    while (poll(&quit, 1, (int)(watchdog->tick / MILLISECOND)) <= 0) {
        uint64_t time = time_to_charge(watchdog, &progress);

        if (!watchdog->watching || account.step != current_step(watchdog))
            account = (struct account){.step = current_step(watchdog)};
        else if (time)
            charge(watchdog, &account, time);
    }
    return NULL;
}

struct watchdog *watchdog_new(const struct hp_shared *shared, uint64_t shortest_limit,
                              struct watchdog_alarms alarms)
{
    struct watchdog *watchdog = xzalloc(sizeof(*watchdog));
    sigset_t alarm;

    watchdog->shared = shared;
    watchdog->alarms = alarms;
    watchdog->tick = MIN(ALIGN_UP(shortest_limit / 10 + 1, MILLISECOND), LONGEST_TICK);
    watchdog->watched = pthread_self();
    pthread_getcpuclockid(watchdog->watched, &watchdog->watched_clock);
    watchdog->quit_fd = eventfd(0, EFD_CLOEXEC);
    if (watchdog->quit_fd < 0 ? fail_errno("cannot make an eventfd")
                              : thread_start(&watchdog->thread, "hookperf-budget", run, watchdog)) {
        close_indirect(&watchdog->quit_fd);
        free(watchdog);
        return NULL;
    }
    the_watchdog = watchdog;
    /* Without SA_RESTART, so that a hook that waits in a system call comes back to Lua. */
    sigaction(ALARM_SIGNAL, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    sigemptyset(&alarm);
    sigaddset(&alarm, ALARM_SIGNAL);
    sigaddset(&alarm, SIGPROF);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    return watchdog;
}

void watchdog_free(struct watchdog *watchdog)
{
    if (!watchdog)
        return;
    the_watchdog = NULL;
    eventfd_write(watchdog->quit_fd, 1);
    pthread_join(watchdog->thread, NULL);
    close_indirect(&watchdog->quit_fd);
    free(watchdog);
}

void watchdog_watch(struct watchdog *watchdog)
{
    watchdog->entries++;
    watchdog->watching = true;
}

void watchdog_rest(struct watchdog *watchdog)
{
    watchdog->watching = false;
}
