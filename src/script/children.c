#include "script/children.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file_limit.h"
#include "base/files.h"
#include "base/own_code.h"
#include "base/stop.h"
#include "script/budget.h"

/* All within the two seconds after which the watchdog takes a call to be stuck. */
#define TERMINATE_AFTER SECOND
#define KILL_AFTER (1400 * MILLISECOND)
#define GIVE_UP_AFTER (1700 * MILLISECOND)
#define CHECK_MS 20

struct child {
    int pid;
    FILE *pipe;        /* NULL for system() */
    double serial;     /* of the call that started it */
    bool is_condemned; /* that call was ended */
};

static const struct hp_shared *watched;
static ARRAY(struct child) piped;
static int_list unreaped;

void children_watch(const struct hp_shared *shared)
{
    watched = shared;
}

/* The shell does not pass a signal on, and its children would keep our pipes open. */
static void signal_family(int pid, int number)
{
    AUTO_ARRAY int_list family = {0};

    array_push(&family, pid);
    for (size_t i = 0; i < family.count; i++) {
        AUTO_FREE char *children =
            file_read_text("/proc/%d/task/%d/children", family.items[i], family.items[i]);

        for (char *at = children; at && *at;)
            array_push(&family, (int)strtol(at, &at, 10));
        kill(family.items[i], number);
    }
}

static void reap_leftovers(void)
{
    for (size_t i = unreaped.count; i-- > 0;) {
        if (waitpid(unreaped.items[i], NULL, WNOHANG))
            unreaped.items[i] = unreaped.items[--unreaped.count];
    }
}

/* Unless it is -1, `fd` becomes the command's descriptor `target`. */
static int start(struct child *child, const char *command, int fd, int target)
{
    AUTO_FREE char *limited = file_limit_restore_for(command);
    char *arguments[] = {"sh", "-c", limited, NULL};
    posix_spawn_file_actions_t actions;

    reap_leftovers();
    child->serial = watched ? watched->serial : 0;
    posix_spawn_file_actions_init(&actions);
    if (fd >= 0)
        posix_spawn_file_actions_adddup2(&actions, fd, target);

    int error = posix_spawn(&child->pid, "/bin/sh", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    return error ? -1 : 0;
}

static bool is_call_ending(void)
{
    return watched && (watched->hurried_serial == watched->serial || budget_is_ending_call());
}

/* Returns a wait status, or -1. */
static int wait_for(const struct child *child)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, child->pid, 0);
    uint64_t since = child->is_condemned ? clock_now() - KILL_AFTER : TIME_NEVER;
    int sent = 0;
    int status;

    for (;;) {
        int reaped = waitpid(child->pid, &status, WNOHANG);
        uint64_t now = clock_now();

        if (reaped)
            return reaped < 0 ? -1 : status;
        if (is_call_ending())
            since = MIN(since, now);

        uint64_t late = now - MIN(since, now);
        int due = late >= KILL_AFTER ? SIGKILL : late >= TERMINATE_AFTER ? SIGTERM : 0;

        if (late >= GIVE_UP_AFTER || (watched && watched->is_dropping_file)) {
            array_push(&unreaped, child->pid);
            errno = EINTR;
            return -1;
        }
        if (due != sent) {
            OWN_CODE;
            signal_family(child->pid, due);
            sent = due;
        }
        poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, CHECK_MS);
    }
}

int system(const char *command)
{
    struct child child = {0};

    if (!command)
        return true; /* there is a shell */
    return start(&child, command, -1, -1) ? -1 : wait_for(&child);
}

FILE *popen(const char *command, const char *modes)
{
    OWN_CODE;
    bool reads = *modes == 'r';
    struct child child = {0};
    int ends[2];

    if (!reads && *modes != 'w') {
        errno = EINVAL;
        return NULL;
    }
    if (pipe2(ends, O_CLOEXEC))
        return NULL;

    AUTO_CLOSE int theirs = ends[reads];
    int ours = ends[!reads];

    if (start(&child, command, theirs, reads ? STDOUT_FILENO : STDIN_FILENO) ||
        !(child.pipe = fdopen(ours, reads ? "r" : "w"))) {
        close_indirect(&ours);
        return NULL;
    }
    array_push(&piped, child);
    return child.pipe;
}

int pclose(FILE *stream)
{
    array_each (entry, &piped) {
        struct child child = *entry;

        if (child.pipe != stream)
            continue;
        *entry = piped.items[--piped.count];
        fclose(stream);
        return wait_for(&child);
    }
    errno = ECHILD;
    return -1;
}

void hp_end_children(double serial)
{
    OWN_CODE;
    array_each (child, &piped) {
        if (child->serial == serial) {
            signal_family(child->pid, SIGTERM);
            child->is_condemned = true;
        }
    }
}
