// Makes a few calls of known kinds and results, for the tools that list such calls.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static void *idle(void *nothing)
{
    return nothing;
}

int main(void)
{
    char byte = 0;
    struct iovec vector = {&byte, 1};
    int fd = creat("made", 0600), failures = 0;

    failures += open("absent\033[1m", O_RDONLY) >= 0;
    for (int i = 0; i < 20; i++)
        failures += write(fd, &byte, 1) != 1 || writev(fd, &vector, 1) != 1;
    failures += fsync(fd) || fdatasync(fd);

    signal(SIGUSR1, SIG_IGN);
    failures += kill(getpid(), SIGUSR1) || tgkill(getpid(), gettid(), 0);
    failures += syscall(SYS_pidfd_send_signal, fd, SIGUSR1, NULL, 0) == 0; // fd is no pidfd

    pthread_t thread;
    failures += pthread_create(&thread, NULL, idle, NULL) || pthread_join(thread, NULL);
    fprintf(stderr, "pid=%d fd=%d\n", getpid(), fd);
    return failures;
}
