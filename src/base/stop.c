#include "base/stop.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"

#define TICK (50 * MILLISECOND)
#define TICK_SIGNAL SIGRTMIN

static struct {
    _Atomic uint64_t time;
    _Atomic uint64_t signal_time;
    atomic_int signal;
    uint64_t scheduled_time;
    uint64_t waited; /* for readers, since the signal */
} stop = {.scheduled_time = TIME_NEVER};

void stop_request(int signal)
{
    if (!stop.time)
        stop.time = clock_now();
    if (signal && !stop.signal) {
        stop.signal = signal;
        stop.signal_time = clock_now();
    }
}

void stop_schedule(uint64_t time)
{
    stop.scheduled_time = time;
}

uint64_t stop_time(void)
{
    return stop.time;
}

int stop_signal(void)
{
    return stop.signal;
}

uint64_t stop_signal_time(void)
{
    return stop.signal_time;
}

bool stop_is_due(void)
{
    return stop.time || clock_now() >= stop.scheduled_time;
}

static void on_tick(int number)
{
    (void)number;
}

/*
 * Makes a blocked write() return at each tick. O_NONBLOCK would reach every process that shares
 * the descriptor, and poll() does not say how much a terminal will take.
 */
static bool start_ticking(timer_t *timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = TICK_SIGNAL};
    struct itimerspec ticks = {.it_interval.tv_nsec = TICK, .it_value.tv_nsec = TICK};
    sigset_t tick;

    sigaction(TICK_SIGNAL, &(struct sigaction){.sa_handler = on_tick}, NULL);
    sigemptyset(&tick);
    sigaddset(&tick, TICK_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &tick, NULL);
    if (timer_create(CLOCK_MONOTONIC, &event, timer))
        return false;
    timer_settime(*timer, 0, &ticks, NULL);
    return true;
}

static size_t write_between_ticks(int fd, const char *bytes, size_t size, uint64_t patience)
{
    uint64_t stalled = 0;

    for (size_t done = 0;;) {
        uint64_t start = clock_now();
        ssize_t wrote = write(fd, bytes + done, size - done);

        if (wrote < 0 && errno == EAGAIN)
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, TICK / MILLISECOND);
        else if (wrote < 0 && errno != EINTR)
            return done;
        done += MAX(wrote, 0);
        if (done == size)
            return done;
        if (patience == TIME_NEVER || !stop_is_due())
            continue;

        /* Anything longer was time in which the whole process stood still. */
        uint64_t spent = MIN(clock_now() - start, 2 * TICK);
        stalled = wrote > 0 ? 0 : stalled + spent;
        stop.waited += stop.signal ? spent : 0;
        if (stalled >= patience || stop.waited >= STOP_LONGEST_WAIT) {
            errno = ETIMEDOUT;
            return done;
        }
    }
}

size_t stop_write(int fd, const void *bytes, size_t size, uint64_t patience)
{
    if (!size)
        return 0;

    timer_t timer;
    bool is_ticking = start_ticking(&timer);
    size_t written = write_between_ticks(fd, bytes, size, patience);
    int error = errno;

    if (is_ticking)
        timer_delete(timer);
    errno = error;
    return written;
}
