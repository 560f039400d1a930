/*
 * Usage: steps VERB ARGUMENT [VERB ARGUMENT]...
 * Does exactly what it is told, in order, so that a spec knows what a recording must hold.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "await.h"

#define STEP static __attribute__((noinline)) void
#define NO_SUCH_FD 999

static long calls_per_second; /* zero for as fast as possible */

static unsigned long number(const char *text)
{
    return strtoul(text, NULL, 0);
}

static long nanoseconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

STEP step_rate(const char *rate)
{
    calls_per_second = (long)number(rate);
}

STEP step_getppid(const char *count)
{
    long start = nanoseconds(CLOCK_MONOTONIC);

    for (long made = 0, wanted = (long)number(count); made < wanted; made++) {
        while (calls_per_second &&
               nanoseconds(CLOCK_MONOTONIC) - start < made * 1000000000L / calls_per_second)
            continue;
        syscall(SYS_getppid);
    }
}

/* Calls getppid until the file exists, and says how often. */
STEP step_getppid_until(const char *path)
{
    long made = 0;

    for (; access(path, F_OK); made += 100)
        step_getppid("100");
    printf("%ld\n", made);
    fflush(stdout);
}

/* Calls whose arguments can be checked against each other: n, and n modulo 251. */
STEP step_numbered(const char *count)
{
    for (unsigned long n = 1; n <= number(count); n++)
        syscall(SYS_lseek, NO_SUCH_FD, n, n % 251);
}

STEP step_lseek(const char *offset)
{
    syscall(SYS_lseek, NO_SUCH_FD, number(offset), 0);
}

STEP step_probe(const char *pid)
{
    syscall(SYS_kill, number(pid), 0);
}

STEP step_sleep(const char *milliseconds)
{
    usleep(number(milliseconds) * 1000);
}

STEP burn(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

STEP step_spin(const char *milliseconds)
{
    long end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + (long)number(milliseconds) * 1000000;

    while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end)
        burn();
}

/* The nth of the CPUs that the process started with. */
STEP step_cpu(const char *nth)
{
    static cpu_set_t allowed;
    cpu_set_t only;
    unsigned long left = number(nth);

    if (!CPU_COUNT(&allowed))
        sched_getaffinity(0, sizeof(allowed), &allowed);
    CPU_ZERO(&only);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && left-- == 0)
            CPU_SET(cpu, &only);
    }
    if (sched_setaffinity(0, sizeof(only), &only))
        abort();
}

STEP step_name(const char *name)
{
    prctl(PR_SET_NAME, name);
}

STEP step_say(const char *text)
{
    puts(text);
    fflush(stdout);
}

STEP step_tid(const char *label)
{
    printf("%s %d\n", label, gettid());
    fflush(stdout);
}

STEP step_await(const char *path)
{
    await_file(path);
}

STEP step_ignore(const char *signal_number)
{
    signal((int)number(signal_number), SIG_IGN);
}

STEP step_raise(const char *signal_number)
{
    raise((int)number(signal_number));
}

STEP step_exit(const char *status)
{
    exit((int)number(status));
}

static const struct {
    const char *verb;
    void (*run)(const char *argument);
} verbs[] = {
    {"rate", step_rate},         {"getppid", step_getppid},
    {"numbered", step_numbered}, {"lseek", step_lseek},
    {"probe", step_probe},       {"sleep", step_sleep},
    {"spin", step_spin},         {"cpu", step_cpu},
    {"name", step_name},         {"say", step_say},
    {"tid", step_tid},           {"await", step_await},
    {"ignore", step_ignore},     {"raise", step_raise},
    {"exit", step_exit},         {"getppid_until", step_getppid_until},
};

struct block {
    char **words;
    long steps;
};

static void run_step(char **words)
{
    for (size_t i = 0; i < sizeof(verbs) / sizeof(verbs[0]); i++) {
        if (strcmp(words[0], verbs[i].verb) == 0) {
            verbs[i].run(words[1]);
            return;
        }
    }
    abort();
}

static void *run_block(void *argument)
{
    const struct block *block = argument;

    for (long i = 0; i < block->steps; i++)
        run_step(block->words + 2 * i);
    return NULL;
}

/* "thread N" and "fork N" hand the next N steps to a new task. All are waited for at the end. */
int main(int argc, char **argv)
{
    struct block blocks[16];
    pthread_t threads[16];
    int thread_count = 0;

    for (int at = 1; at + 1 < argc; at += 2) {
        struct block block = {argv + at + 2, (long)number(argv[at + 1])};

        if (strcmp(argv[at], "thread") == 0 && thread_count < 16) {
            blocks[thread_count] = block;
            pthread_create(&threads[thread_count], NULL, run_block, &blocks[thread_count]);
            thread_count++;
        } else if (strcmp(argv[at], "fork") != 0) {
            run_step(argv + at);
            continue;
        } else if (fork() == 0) {
            run_block(&block);
            _exit(0);
        }
        at += 2 * (int)block.steps;
    }
    while (thread_count)
        pthread_join(threads[--thread_count], NULL);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
