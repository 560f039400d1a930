#include "probe/root.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.h"
#include "base/proc_maps.h"

/* Two mount namespaces may start from one directory, and differ below it. */
static bool are_same_place(const char *a, const char *b)
{
    struct statx first, second;

    return statx(AT_FDCWD, a, 0, STATX_INO | STATX_MNT_ID, &first) == 0 &&
           statx(AT_FDCWD, b, 0, STATX_INO | STATX_MNT_ID, &second) == 0 &&
           first.stx_ino == second.stx_ino && first.stx_mnt_id == second.stx_mnt_id;
}

char *root_of_process(int pid)
{
    AUTO_FREE char *root = xformat("/proc/%d/root", maps_task(pid));

    return xstrdup(file_allows(root, F_OK) && !are_same_place(root, "/") ? root : OWN_ROOT);
}

static int open_within(const char *root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};

    if (!*root)
        return open(path, O_PATH | O_CLOEXEC);

    AUTO_CLOSE int directory = open(root, O_PATH | O_CLOEXEC);
    return (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
}

static char *path_of(int fd)
{
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", fd);
    char path[PATH_MAX] = "";

    return readlink(link, path, sizeof(path) - 1) > 0 ? maps_path_on_disk(path) : NULL;
}

char *root_real_path(const char *root, const char *path)
{
    AUTO_CLOSE int fd = open_within(root, path);

    return fd < 0 ? NULL : path_of(fd);
}

char *root_route(const char *root, const char *path)
{
    AUTO_CLOSE int fd = open_within(root, path);

    if (fd < 0 || !*root)
        return fd < 0 ? NULL : xstrdup(path);

    /* After a chroot the kernel's name starts from our root, and after a pivot_root from theirs. */
    AUTO_FREE char *real = path_of(fd);
    if (!real)
        return NULL;
    return xformat("%s%s", file_is_open_as(real, fd) ? "" : root, real);
}
