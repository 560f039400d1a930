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
#define STUCK_AFTER (2 * SECOND) /* past the limit */
#define LONGEST_TICK (50 * MILLISECOND)

struct watchdog {
    const struct hp_shared *shared;
    struct watchdog_alarms alarms;
    uint64_t tick;
    pthread_t watched, thread;
    int quit_fd;

    atomic_bool watching;
    _Atomic uint64_t entries;
    _Atomic uint64_t overdue_step;
    atomic_bool stuck;
};

static struct watchdog *volatile the_watchdog;

/* Stays the same for as long as one hook call, or one stretch between two, lasts. */
static uint64_t current_step(const struct watchdog *watchdog)
{
    return (uint64_t)(*(const volatile double *)&watchdog->shared->serial) + watchdog->entries;
}

static void on_alarm(int number)
{
    const struct watchdog *watchdog = the_watchdog;
    int saved_errno = errno;

    (void)number;
    /* The call may have ended while the signal was on its way. */
    if (watchdog && watchdog->watching && watchdog->overdue_step == current_step(watchdog))
        (watchdog->stuck ? watchdog->alarms.stuck : watchdog->alarms.overdue)();
    errno = saved_errno;
}

static void *run(void *argument)
{
    struct watchdog *watchdog = argument;
    struct pollfd quit = {.fd = watchdog->quit_fd, .events = POLLIN};
    uint64_t step = 0;
    uint64_t charged = 0;

    while (poll(&quit, 1, (int)(watchdog->tick / MILLISECOND)) <= 0) {
        const volatile struct hp_shared *shared = watchdog->shared;
        uint64_t limit = shared->time_limit;

        if (!watchdog->watching || step != current_step(watchdog)) {
            step = current_step(watchdog);
            charged = 0;
            continue;
        }
        if (own_code_depth || shared->collecting)
            continue;
        /* Ticks, not the clock: time in which the whole process stood still is not charged. */
        charged += watchdog->tick;
        if (charged >= limit || shared->cancelled) {
            watchdog->overdue_step = step;
            watchdog->stuck = charged >= limit + STUCK_AFTER;
            pthread_kill(watchdog->watched, ALARM_SIGNAL);
        }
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
