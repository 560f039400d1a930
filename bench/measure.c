/*
 * Usage: measure RESULTS COMMAND...
 * Writes the command's wall time and its own CPU time, without its children's, in seconds, its
 * peak memory in KiB, and its CPU time with its children's.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double seconds(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    FILE *results = argc > 2 ? fopen(argv[1], "we") : NULL;
    double start = seconds(CLOCK_MONOTONIC);
    int pid = results ? fork() : -1;
    struct rusage usage;
    struct timeval total;
    siginfo_t ended;
    clockid_t own_clock;
    int status;

    if (pid == 0) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }
    /* Not reaped yet, so that its clock can still be read. */
    if (pid < 0 || waitid(P_PID, pid, &ended, WEXITED | WNOWAIT))
        return 125;

    double wall = seconds(CLOCK_MONOTONIC) - start;
    double cpu = clock_getcpuclockid(pid, &own_clock) ? 0 : seconds(own_clock);

    wait4(pid, &status, 0, &usage);
    timeradd(&usage.ru_utime, &usage.ru_stime, &total);
    fprintf(results, "%f %f %ld %f\n", wall, cpu, usage.ru_maxrss,
            (double)total.tv_sec + (double)total.tv_usec / 1e6);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
