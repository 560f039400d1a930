#include "base/file_limit.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

#include "base/memory.h"

#define KEPT_FREE 24
#define LOWEST_LIMIT 64

static rlim_t original; /* zero unless it has been raised */

int file_limit_raise(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        original = limit.rlim_cur;
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    if (file_limit() < LOWEST_LIMIT)
        return fail("a recording needs a limit of at least %d open files, not %ju; raise it with "
                    "`ulimit -n`",
                    LOWEST_LIMIT, (uintmax_t)file_limit());
    return 0;
}

rlim_t file_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

/* The kernel gives out the lowest free number, so all below `fd` are taken. */
int file_limit_admit(int fd)
{
    if (fd < 0 || (rlim_t)fd + KEPT_FREE < file_limit())
        return fd;
    close(fd);
    errno = EMFILE;
    return -1;
}

/* posix_spawn() sets no limits, and lowering ours around it would starve the other threads. */
char *file_limit_restore_for(const char *command)
{
    return original ? xformat("ulimit -Sn %ju; %s", (uintmax_t)original, command)
                    : xstrdup(command);
}
