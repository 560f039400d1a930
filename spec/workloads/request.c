/*
 * Usage: request COUNT
 * Serves requests that compute for 25 ms, wait 60 ms once, and wait 1 ms fifteen times. It prints
 * how long each part took in all, since a busy machine stretches them. It has no frame pointers.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define PART static __attribute__((noinline)) long

static long nanoseconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

PART compute(void)
{
    long start = nanoseconds(CLOCK_MONOTONIC);
    long stop = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + 25000000;

    while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < stop) {
        for (volatile int i = 0; i < 20000; i++)
            continue;
    }
    return nanoseconds(CLOCK_MONOTONIC) - start;
}

PART wait_once(void)
{
    long start = nanoseconds(CLOCK_MONOTONIC);

    poll(NULL, 0, 60);
    return nanoseconds(CLOCK_MONOTONIC) - start;
}

PART wait_often(void)
{
    long start = nanoseconds(CLOCK_MONOTONIC);

    for (int i = 0; i < 15; i++)
        poll(NULL, 0, 1);
    return nanoseconds(CLOCK_MONOTONIC) - start;
}

int main(int argc, char **argv)
{
    long computed = 0, once = 0, often = 0;

    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 1; left > 0; left--) {
        computed += compute();
        once += wait_once();
        often += wait_often();
    }
    printf("compute %ld wait_once %ld wait_often %ld\n", computed, once, often);
    return 0;
}
