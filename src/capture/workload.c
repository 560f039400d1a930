#include "capture/workload.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"

#define GRACE_SECONDS 5

/* If hookperf goes away first, however it does, the read ends and the command never runs. */
static _Noreturn void hold_then_exec(int channel, char **argv)
{
    char go;

    if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1) {
        execvp(argv[0], argv);
        send(channel, &errno, sizeof(errno), MSG_NOSIGNAL);
    }
    _exit(EXIT_CANNOT_RUN);
}

int workload_fork(struct workload *workload, char **argv)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno("cannot start %s", argv[0]);

    int pid = fork();
    if (pid == 0) {
        close(ends[0]);
        hold_then_exec(ends[1], argv);
    }
    close_indirect(&ends[1]);
    if (pid < 0) {
        close_indirect(&ends[0]);
        return fail_errno("cannot start %s", argv[0]);
    }
    /* If SIGCHLD came to us ignored, the child's status would be thrown away. */
    signal(SIGCHLD, SIG_DFL);
    *workload = (struct workload){.argv = argv, .pid = pid, .channel = ends[0]};
    workload->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (workload->pidfd < 0)
        return fail("cannot watch %s: %m; hookperf needs Linux 5.10 or later", argv[0]);
    return 0;
}

/* execvp() says EACCES if any directory of PATH is closed to the user, wherever the command is. */
static bool is_nowhere_on_path(const char *command)
{
    return !strchr(command, '/') &&
           !file_is_on_path(command, getenv("PATH") ?: "/bin:/usr/bin", F_OK);
}

enum loader_state workload_load(struct workload *workload, const shared_pages *pages)
{
    if (loader_attach(workload->pid)) {
        log_notice("%s", failure_message());
        return LOADER_DONE;
    }
    workload->is_loading = true;
    send(workload->channel, "", 1, MSG_NOSIGNAL);
    return loader_await(workload->pid, pages);
}

int workload_release(struct workload *workload)
{
    int error = 0;

    if (!workload->pid)
        return 0;
    if (workload->is_loading)
        loader_detach(workload->pid);
    /* A successful exec closes the other end, and nothing comes back. */
    if (workload->is_loading || send(workload->channel, "", 1, MSG_NOSIGNAL) == 1)
        TEMP_FAILURE_RETRY(recv(workload->channel, &error, sizeof(error), MSG_WAITALL));
    close_indirect(&workload->channel);
    if (error == ENOENT || (error == EACCES && is_nowhere_on_path(workload->argv[0]))) {
        fail("%s: command not found; check its name and your PATH", workload->argv[0]);
        return EXIT_NOT_FOUND;
    }
    if (error) {
        errno = error;
        fail("cannot run %s: %m; it must be an executable file", workload->argv[0]);
        return EXIT_NOT_EXECUTABLE;
    }
    return 0;
}

void workload_terminate(struct workload *workload)
{
    if (workload->pid && !workload->reaped) {
        kill(workload->pid, SIGTERM);
        kill(workload->pid, SIGCONT);
    }
}

void workload_kill(const struct workload *workload)
{
    if (workload->pid && !workload->reaped)
        kill(workload->pid, SIGKILL);
}

static bool ends_in_time(const struct workload *workload)
{
    struct pollfd end = {.fd = workload->pidfd, .events = POLLIN};
    uint64_t deadline = clock_now() + GRACE_SECONDS * SECOND;

    return end.fd < 0 || TEMP_FAILURE_RETRY(poll(&end, 1, clock_milliseconds_until(deadline)));
}

void workload_reap(struct workload *workload)
{
    int status = 0;

    if (!workload->pid || workload->reaped)
        return;
    if (!ends_in_time(workload)) {
        log_notice("%s is still running %d s after SIGTERM; killing it", workload->argv[0],
                   GRACE_SECONDS);
        workload_kill(workload);
    }
    TEMP_FAILURE_RETRY(waitpid(workload->pid, &status, 0));
    workload->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    workload->reaped = true;
}

void workload_close(struct workload *workload)
{
    if (!workload->pid)
        return;
    close_indirect(&workload->channel);
    workload_terminate(workload);
    if (workload->is_loading)
        loader_detach(workload->pid);
    workload_reap(workload);
    close_indirect(&workload->pidfd);
}
