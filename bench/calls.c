/*
 * Usage: calls getppid|openat|close COUNT [CPU]
 * Makes system calls, and writes the nanoseconds of CPU time that each took to the file `cost`.
 * Each close has another descriptor, which is not open.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FIRST_UNOPENED 1000000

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

    long count = strtol(argv[2], NULL, 10);
    int opens = strcmp(argv[1], "openat") == 0, closes = strcmp(argv[1], "close") == 0;
    char path[] = "/no/such/file"; /* on the stack, so that it is in memory at the first call */
    cpu_set_t cpus = {0};

    if (argc > 3) {
        CPU_SET(strtol(argv[3], NULL, 10), &cpus);
        if (sched_setaffinity(0, sizeof(cpus), &cpus))
            return 1;
    }

    double start = cpu_time();
    for (long i = 0; i < count; i++)
        (void)(opens    ? openat(AT_FDCWD, path, O_RDONLY)
               : closes ? close(FIRST_UNOPENED + (int)i)
                        : getppid());

    double cost = (cpu_time() - start) / (double)count;
    FILE *file = fopen("cost", "w");
    if (!file)
        return 1;
    fprintf(file, "%f\n", cost);
    return fclose(file) != 0;
}
