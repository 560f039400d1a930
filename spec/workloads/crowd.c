/*
 * Usage: crowd THREADS COMMAND...
 * Starts that many threads, prints "ready", and waits for a file named "go". Then each thread calls
 * getppid once, and a child runs the command.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "await.h"

#define SMALL_STACK (128 << 10)

static pthread_barrier_t go, done;

static void *call_once(void *unused)
{
    pthread_barrier_wait(&go);
    syscall(SYS_getppid);
    pthread_barrier_wait(&done);
    return unused;
}

int main(int argc, char **argv)
{
    unsigned threads = argc > 2 ? strtoul(argv[1], NULL, 10) : 0;
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    pthread_barrier_init(&go, NULL, threads + 1);
    pthread_barrier_init(&done, NULL, threads + 1);
    for (unsigned i = 0; i < threads; i++) {
        if (pthread_create(&thread, &attributes, call_once, NULL))
            return 1;
    }
    dprintf(STDOUT_FILENO, "ready\n");
    await_file("go");
    pthread_barrier_wait(&go);
    pthread_barrier_wait(&done);
    if (threads && fork() == 0)
        return execv(argv[2], argv + 2);
    return wait(NULL) < 0;
}
