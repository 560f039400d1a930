/*
 * Usage: family [--wait | --exec PROGRAM ARGUMENT]
 * Calls getppid 1 time in the main thread, 10 in a second thread, 100 in a thread that the second
 * starts and 1000 in a child process.
 *
 * --wait  prints the second thread's id, and makes no call until a file named "go" exists
 * --exec  ends with an exec from the second thread
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "await.h"

static int waits;
static char **successor;
static pthread_barrier_t others_done;

static void call(int times)
{
    if (waits)
        await_file("go");
    while (times-- > 0)
        syscall(SYS_getppid);
}

static void *third_thread(void *unused)
{
    call(100);
    return unused;
}

static void *second_thread(void *unused)
{
    pthread_t third;

    if (waits)
        dprintf(STDOUT_FILENO, "%d\n", gettid());
    call(10);
    pthread_create(&third, NULL, third_thread, NULL);
    pthread_join(third, NULL);
    pthread_barrier_wait(&others_done);
    if (successor)
        execv(successor[0], successor);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t second;

    waits = argc > 1 && strcmp(argv[1], "--wait") == 0;
    successor = argc > 2 && strcmp(argv[1], "--exec") == 0 ? argv + 2 : NULL;
    pthread_barrier_init(&others_done, NULL, 2);
    pthread_create(&second, NULL, second_thread, NULL);
    call(1);
    if (fork() == 0) {
        call(1000);
        _exit(0);
    }
    wait(NULL);
    pthread_barrier_wait(&others_done);
    return pthread_join(second, NULL);
}
