/*
 * Usage: nap MILLISECONDS...
 * Sleeps for each in nap(), and prints the nanoseconds that took, measured inside and outside it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static __attribute__((noinline)) long nap(long milliseconds)
{
    long start = now();

    usleep(milliseconds * 1000);
    return now() - start;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        long start = now();
        long inside = nap(strtol(argv[i], NULL, 10));

        printf("napped %ld %ld\n", inside, now() - start);
    }
    return 0;
}
