#include "perfdata/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

/* As /dev/stdout and /dev/stderr are. Replacing one would break it for the whole machine. */
static bool is_link_to_descriptor(const char *path)
{
    char target[sizeof("/proc/self/fd/")] = "";

    return readlink(path, target, sizeof(target) - 1) > 0 && starts_with(target, "/proc/self/fd/");
}

bool output_names_stdout(const char *path)
{
    return (is_link_to_descriptor(path) || starts_with(path, "/dev/fd/")) &&
           file_is_open_as(path, STDOUT_FILENO);
}

/* Foresees what output_publish() would find only once the workload runs. */
static int check_replaceable(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct stat file;
    struct stat directory;
    uid_t user = geteuid();

    if (lstat(path, &file) || stat(dirname(copy), &directory))
        return 0;
    if (S_ISDIR(file.st_mode))
        return fail("cannot replace %s, which is a directory; choose another path", path);
    if (is_link_to_descriptor(path))
        return fail("cannot replace %s, which stands for a descriptor; name the file itself", path);
    if (directory.st_mode & S_ISVTX && user != 0 && user != file.st_uid && user != directory.st_uid)
        return fail("cannot replace %s, which is another user's; choose another path", path);
    return 0;
}

int output_take_stdout(void)
{
    if (isatty(STDOUT_FILENO))
        return fail("a recording is not for a terminal; pipe it into a program, or name a file");

    int fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return fail_errno("cannot write to stdout");
    return fd;
}

int output_open(struct output *output, const char *path, int stdout_fd)
{
    struct stat status;

    *output = (struct output){.path = xstrdup(path), .fd = -1};
    if (strcmp(path, "-") == 0) {
        output->fd = stdout_fd;
    } else if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    } else {
        AUTO_FREE char *draft = xformat("%s.XXXXXX", path);
        AUTO_FREE char *old = xformat("%s.old", path);

        if (lstat(path, &status) == 0 && (check_replaceable(path) || check_replaceable(old)))
            return -1;
        output->fd = mkostemp(draft, O_CLOEXEC);
        output->seekable = true;
        if (output->fd >= 0)
            output->draft = xstrdup(draft);
    }
    if (output->fd < 0)
        return fail("cannot write %s: %m; choose another path", path);
    return 0;
}

int output_publish(struct output *output)
{
    if (!output->draft)
        return 0;

    AUTO_FREE char *old = xformat("%s.old", output->path);
    if (rename(output->path, old) && errno != ENOENT)
        return fail("cannot rename %s to %s: %m; choose another path", output->path, old);
    if (rename(output->draft, output->path))
        return fail("cannot create %s: %m; choose another path", output->path);
    free(output->draft);
    output->draft = NULL;
    return 0;
}

void output_close(struct output *output)
{
    if (!output->path)
        return;
    if (output->draft)
        unlink(output->draft);
    close_indirect(&output->fd);
    free(output->draft);
    free(output->path);
    *output = (struct output){0};
}
