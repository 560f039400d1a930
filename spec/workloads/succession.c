/*
 * Usage: succession NEXT. Waits for the file "go", floods its ring, and execs NEXT, which is a copy
 * of this program. Without NEXT it waits for "resume", and makes a slow series of calls.
 */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "await.h"

__attribute__((noinline)) static void make_calls(int calls, int pause)
{
    while (calls--) {
        syscall(SYS_getppid);
        if (pause)
            usleep(pause);
    }
}

int main(int argc, char **argv)
{
    puts(argc > 1 ? "first" : "second");
    fflush(stdout);
    await_file(argc > 1 ? "go" : "resume");
    if (argc == 1) {
        make_calls(500, 1000);
        return 0;
    }
    make_calls(5000, 0);
    execl(argv[1], argv[1], NULL);
    return 1;
}
