#include "capture/closer.h"

#include <errno.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.h"

/* `kept` is sorted. */
static int close_all_but(const int_list *kept)
{
    int first = 0;

    array_each (fd, kept) {
        if (first < *fd && syscall(SYS_close_range, first, *fd - 1, 0))
            return -1;
        first = *fd + 1;
    }
    return (int)syscall(SYS_close_range, first, INT_MAX, 0);
}

static _Noreturn void hold(const int_list *kept, int channel)
{
    char byte = 0;

    setsid();
    prctl(PR_SET_NAME, "hookperf-closer");
    if (chdir("/") == 0 && close_all_but(kept) == 0 && send(channel, &byte, 1, MSG_NOSIGNAL) == 1)
        TEMP_FAILURE_RETRY(recv(channel, &byte, 1, 0));
    _exit(0);
}

int closer_start(int_list *descriptors)
{
    int ends[2];
    char ready;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -1;
    array_push(descriptors, ends[1]);
    int_list_sort(descriptors);
    if (fork() == 0)
        hold(descriptors, ends[1]);
    close(ends[1]);
    /* Until then it also holds our BPF programs and files, which must not outlive us. */
    if (TEMP_FAILURE_RETRY(recv(ends[0], &ready, 1, 0)) != 1)
        close_indirect(&ends[0]);
    return ends[0];
}
