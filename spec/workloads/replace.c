/*
 * Usage: replace HOW PATH
 * Executes PATH with the arguments "zero" and "one" and the environment "A=b", in one of several
 * ways. What it runs may be itself, which then has no HOW, and ends.
 */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DIRECTORY_FD 77

static char *arguments[] = {"zero", "one", NULL}, *environment[] = {"A=b", NULL};

static void *execute(void *path)
{
    execve(path, arguments, environment);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc != 3)
        return 0;
    if (strcmp(argv[1], "thread") == 0) {
        pthread_create(&thread, NULL, execute, argv[2]);
        pthread_join(thread, NULL);
    } else if (strcmp(argv[1], "at") == 0) {
        dup2(open(".", O_PATH), DIRECTORY_FD);
        syscall(SYS_execveat, DIRECTORY_FD, argv[2], arguments, environment, 0);
    } else if (strcmp(argv[1], "descriptor") == 0) {
        dup2(open(argv[2], O_PATH), DIRECTORY_FD);
        syscall(SYS_execveat, DIRECTORY_FD, "", arguments, environment, AT_EMPTY_PATH);
    } else {
        execute(argv[2]);
    }
    return 0;
}
