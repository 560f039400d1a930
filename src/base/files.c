#include "base/files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void close_indirect(int *fd)
{
    int saved_errno = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved_errno;
}

int file_open_regular(const char *path)
{
    struct stat status;

    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int fd_read_all(int fd, struct buffer *contents)
{
    for (;;) {
        size_t known = contents->size;
        size_t room = MAX(4096, known);
        ssize_t got = read(fd, buffer_extend(contents, room), room);

        buffer_truncate(contents, known + MAX(got, 0));
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return fail_errno("cannot read");
    }
}

int file_read(const char *path, struct buffer *contents)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || fd_read_all(fd, contents))
        return fail_errno("cannot read %s", path);
    return 0;
}

char *file_read_text(const char *path_format, ...)
{
    char path[PATH_MAX];
    AUTO_BUFFER struct buffer text = {0};

    WITH_ARGUMENTS(path_format, vsnprintf(path, sizeof(path), path_format, arguments));
    if (file_read(path, &text))
        return NULL;
    while (text.size && isspace((unsigned char)text.bytes[text.size - 1]))
        buffer_truncate(&text, text.size - 1);
    return xstrdup(buffer_text(&text));
}

long file_read_number(const char *path, long fallback)
{
    AUTO_FREE char *text = file_read_text("%s", path);

    return text && *text ? strtol(text, NULL, 10) : fallback;
}

size_t fd_write_all(int fd, const void *bytes, size_t size)
{
    size_t done = 0;

    while (done < size) {
        ssize_t wrote = write(fd, (const char *)bytes + done, size - done);

        if (wrote < 0 && errno != EINTR)
            break;
        done += MAX(wrote, 0);
    }
    return done;
}

bool file_allows(const char *path, int mode)
{
    return faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0;
}

bool file_is_on_path(const char *name, const char *directories, int mode)
{
    AUTO_FREE char *list = xstrdup(directories);

    for (char *rest = list, *directory; (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xformat("%s%s%s", directory, *directory ? "/" : "", name);

        if (file_allows(path, mode))
            return true;
    }
    return false;
}

bool file_is_open_as(const char *path, int fd)
{
    struct stat named;
    struct stat opened;

    return stat(path, &named) == 0 && fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

int file_replace(const char *path, const void *bytes, size_t size)
{
    AUTO_FREE char *draft = xformat("%s.XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);

    if (fd >= 0 && fd_write_all(fd, bytes, size) == size && rename(draft, path) == 0)
        return 0;
    fail_errno("cannot write %s", path);
    if (fd >= 0)
        unlink(draft);
    return -1;
}

char *path_from_root(const char *path)
{
    AUTO_FREE char *here = *path == '/' ? NULL : getcwd(NULL, 0);

    return here ? xformat("%s/%s", here, path) : xstrdup(path);
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

string_list directory_list(const char *path_format, ...)
{
    char path[PATH_MAX];
    string_list names = {0};

    WITH_ARGUMENTS(path_format, vsnprintf(path, sizeof(path), path_format, arguments));
    DIR *directory = opendir(path);
    if (!directory)
        return names;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_name[0] != '.')
            array_push(&names, xstrdup(entry->d_name));
    }
    closedir(directory);
    array_sort(&names, compare_names);
    return names;
}

char *mount_find(const char *type, const char *option)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char *found = NULL;

    for (const struct mntent *mount; !found && mounts && (mount = getmntent(mounts));) {
        if (strcmp(mount->mnt_type, type) == 0 && (!option || hasmntopt(mount, option)))
            found = xstrdup(mount->mnt_dir);
    }
    if (mounts)
        endmntent(mounts);
    return found;
}
