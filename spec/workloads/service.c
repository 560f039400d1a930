/*
 * Usage: service [WORKERS]
 * Says "ready", and once there is a file `go` serves 100 requests, alone or spread over its
 * workers. Each burns time in crunch() and leaks 1,000 bytes. Then it makes the file `done`.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "await.h"

#define REQUESTS 100

static void *volatile kept;

__attribute__((noinline)) void crunch(void)
{
    for (volatile int turn = 0; turn < 1000000; turn++)
        continue;
}

__attribute__((noinline)) void serve(int request)
{
    free(kept = malloc(request + 1));
    kept = malloc(1000);
    crunch();
}

static void work(int requests)
{
    await_file("go");
    for (int request = 0; request < requests; request++)
        serve(request);
}

int main(int argc, char **argv)
{
    int workers = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;

    /* The first call of an allocator may make others. */
    free(kept = malloc(1));
    for (int i = 0; i < workers; i++) {
        if (fork() == 0) {
            work(REQUESTS / workers);
            _exit(0);
        }
    }
    if (write(STDOUT_FILENO, "ready\n", 6) < 0)
        return 1;
    if (!workers)
        work(REQUESTS);
    while (wait(NULL) > 0)
        continue;
    return creat("done", 0600) < 0;
}
