/*
 * Usage: functions pushing|guarded|all COUNT
 * Calls a function, or each of 200, and writes the nanoseconds of CPU time for a turn to `cost`.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The clobbered register has to be saved, so on x86-64 each starts with `push`. */
#if defined(__x86_64__)
#define SAVED "rbx"
#else
#define SAVED "x19"
#endif

#define FUNCTION(name)                               \
    __attribute__((noinline)) long name(long number) \
    {                                                \
        __asm__ volatile("" ::: SAVED);              \
        return number + __COUNTER__;                 \
    }
#define TEN(apply, name)                                                                      \
    apply(name##0) apply(name##1) apply(name##2) apply(name##3) apply(name##4) apply(name##5) \
        apply(name##6) apply(name##7) apply(name##8) apply(name##9)
#define FIFTY(apply, name) \
    TEN(apply, name##0)    \
    TEN(apply, name##1) TEN(apply, name##2) TEN(apply, name##3) TEN(apply, name##4)
#define ALL(apply) FIFTY(apply, many0) FIFTY(apply, many1) FIFTY(apply, many2) FIFTY(apply, many3)
#define CALL(name) number = name(number);

ALL(FUNCTION)
FUNCTION(guarded)
/* It is called only by its name, so it needs no `endbr64`. */
static FUNCTION(pushing)

    static long call_all(long number)
{
    ALL(CALL)
    return number;
}

static double cpu_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;

    long count = strtol(argv[2], NULL, 10), total = 0;
    int is_all = strcmp(argv[1], "all") == 0, is_guarded = strcmp(argv[1], "guarded") == 0;
    double start = cpu_time();

    for (long i = 0; i < count; i++)
        total += is_all ? call_all(i) : is_guarded ? guarded(i) : pushing(i);

    double cost = (cpu_time() - start) / (double)count;
    FILE *file = fopen("cost", "w");
    if (!file)
        return 1;
    fprintf(file, "%f\n", cost);
    return fclose(file) != 0 || total < 0;
}
