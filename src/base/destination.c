#include "base/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/files.h"

#define MOST_LINKS 40 /* as in the kernel */

/* The user's own include those of whoever ran sudo. */
static bool is_trusted(uid_t owner)
{
    const char *invoker = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
    struct stat null;

    if (owner == 0 || owner == geteuid() || (invoker && owner == strtoul(invoker, NULL, 10)))
        return true;
    /* In a user namespace, the machine's root has another number. */
    return stat("/dev/null", &null) == 0 && owner == null.st_uid;
}

static int fail_foreign(const char *name, const struct stat *status)
{
    const char *kind = S_ISLNK(status->st_mode)    ? "link"
                       : S_ISFIFO(status->st_mode) ? "FIFO"
                       : S_ISSOCK(status->st_mode) ? "socket"
                                                   : "device";

    errno = EPERM;
    return fail("%s is a %s that belongs to another user (uid %u)", name, kind, status->st_uid);
}

static int fail_with(int error)
{
    errno = error;
    return fail("%m");
}

/* Nobody can plant one there, and only the kernel can follow it. */
static bool is_in_proc(int directory)
{
    struct statfs system;

    return fstatfs(directory, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Returns an O_PATH descriptor of the entry itself, or of what a link of /proc stands for. */
static int open_entry(int directory, const char *name, struct stat *status)
{
    int fd = openat(directory, name, O_PATH | O_CLOEXEC | (is_in_proc(directory) ? 0 : O_NOFOLLOW));

    if (fd < 0 || fstat(fd, status)) {
        close_indirect(&fd);
        return fail_with(errno);
    }
    return fd;
}

static char *read_link(int link, int *links_left)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof(target));

    if (length >= 0 && --*links_left >= 0)
        return xstrndup(target, length);
    fail_with(length < 0 ? errno : ELOOP);
    return NULL;
}

static int open_directory(int base, const char *path, int *links_left);

/* Another user's link may lead to a directory of theirs: they could as well have put that here. */
/* NOLINTNEXTLINE(misc-no-recursion): `links_left` bounds it */
static int open_subdirectory(int parent, const char *name, int *links_left)
{
    struct stat entry = {0};
    struct stat reached;
    int fd = open_entry(parent, name, &entry);

    if (fd < 0 || S_ISDIR(entry.st_mode))
        return fd;

    AUTO_CLOSE int link = fd;
    if (!S_ISLNK(entry.st_mode))
        return fail_with(ENOTDIR);

    AUTO_FREE char *target = read_link(link, links_left);
    fd = target ? open_directory(parent, target, links_left) : -1;
    if (fd < 0 || is_trusted(entry.st_uid) ||
        (fstat(fd, &reached) == 0 && reached.st_uid == entry.st_uid))
        return fd;
    close(fd);
    return fail_foreign(name, &entry);
}

/* NOLINTNEXTLINE(misc-no-recursion): `links_left` bounds it */
static int open_directory(int base, const char *path, int *links_left)
{
    AUTO_FREE char *names = xstrdup(path);
    int fd = openat(base, *path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);

    if (fd < 0)
        return fail_with(errno);
    for (char *rest = names, *name; fd >= 0 && (name = strsep(&rest, "/"));) {
        AUTO_CLOSE int parent = fd;

        fd = open_subdirectory(parent, *name ? name : ".", links_left);
    }
    return fd;
}

/* NOLINTNEXTLINE(misc-no-recursion): `links_left` bounds it */
static int find(struct destination *found, int base, const char *path, bool follows,
                int *links_left)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    AUTO_FREE char *parent = xstrndup(path, name - path);

    *found = (struct destination){.directory = open_directory(base, parent, links_left),
                                  .name = xstrdup(*name ? name : ".")};
    if (found->directory < 0)
        return -1;

    AUTO_CLOSE int entry = open_entry(found->directory, found->name, &found->status);
    mode_t mode = found->status.st_mode;

    if (entry < 0)
        return errno == ENOENT ? 0 : -1;
    found->is_descriptor = is_in_proc(found->directory);
    if (!found->is_descriptor && !S_ISREG(mode) && !S_ISDIR(mode) &&
        !is_trusted(found->status.st_uid))
        return fail_foreign(name, &found->status);
    if (!S_ISLNK(mode) || !follows)
        return 0;

    AUTO_FREE char *target = read_link(entry, links_left);
    struct destination link = *found;

    if (!target)
        return -1;

    int result = find(found, link.directory, target, true, links_left);
    found->is_behind_link = true;
    destination_free(&link);
    return result;
}

int destination_find(struct destination *destination, int base, const char *path, bool follows)
{
    int links_left = MOST_LINKS;

    if (find(destination, base, path, follows, &links_left) == 0)
        return 0;
    destination_free(destination);
    return -1;
}

int destination_open(const struct destination *destination)
{
    int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int fd = openat(destination->directory, destination->name,
                    flags | (destination->is_descriptor ? 0 : O_NOFOLLOW));
    struct stat opened;

    if (fd < 0)
        return fail_with(errno);
    /* With the owner, since the number of an inode that was removed may be used again at once. */
    if (fstat(fd, &opened) || opened.st_dev != destination->status.st_dev ||
        opened.st_ino != destination->status.st_ino ||
        opened.st_uid != destination->status.st_uid) {
        close(fd);
        errno = EPERM;
        return fail("it was replaced while it was being opened");
    }
    fcntl(fd, F_SETFL, 0);
    return fd;
}

void destination_free(struct destination *destination)
{
    if (destination->name)
        close_indirect(&destination->directory);
    free(destination->name);
    destination->name = NULL;
}
