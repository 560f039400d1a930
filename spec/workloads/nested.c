/*
 * Usage: nested PLACE [MILLISECONDS]. Spends that much CPU time below main, outer and inner.
 * PLACE is loop, signal, qsort, clock, kernel or deep.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* Specs build this file again with another name here. */
#ifndef SPIN
#define SPIN spin
#endif

#define OWN_FRAME __attribute__((noinline))
/* After a call, so that it is not made a jump. */
#define STAY() __asm__ volatile("")

static volatile sig_atomic_t done;

static void finish(int number)
{
    (void)number;
    done = 1;
}

OWN_FRAME static void SPIN(void)
{
    while (!done)
        STAY();
}

OWN_FRAME static void handler(int number)
{
    (void)number;
    SPIN();
    STAY();
}

OWN_FRAME static int compare(const void *a, const void *b)
{
    SPIN();
    return *(const char *)a - *(const char *)b;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
OWN_FRAME static void descend(int levels)
{
    if (levels > 1)
        descend(levels - 1);
    else
        SPIN();
    STAY();
}

OWN_FRAME static void inner(char *place)
{
    if (strcmp(place, "signal") == 0)
        raise(SIGUSR1);
    if (strcmp(place, "qsort") == 0)
        qsort(place, 2, 1, compare);
    if (strcmp(place, "deep") == 0)
        descend(100);
    for (int wanted = strcmp(place, "clock") == 0; wanted && !done;)
        time(NULL);
    for (int wanted = strcmp(place, "kernel") == 0; wanted && !done;)
        getppid();
    SPIN();
    STAY();
}

OWN_FRAME static void outer(char *place)
{
    inner(place);
    STAY();
}

int main(int argc, char **argv)
{
    long milliseconds = argc > 2 ? strtol(argv[2], NULL, 10) : 100;
    struct itimerval timer = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000}};

    if (argc < 2)
        return 2;
    signal(SIGUSR1, handler);
    signal(SIGPROF, finish);
    setitimer(ITIMER_PROF, &timer, NULL);
    fputs("running\n", stderr);
    outer(argv[1]);
    return 0;
}
