#include "perfdata/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "stream/records.h"

#define COPY_SIZE (64 << 10)
/* A signal that comes just before a wait does not end it, so the watcher is asked this often. */
#define WAIT_MILLISECONDS 200

static int open_path(const char *path)
{
    struct stat status;

    if (strcmp(path, "-") == 0)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);

    /* perf record --kcore and --threads write a directory. */
    AUTO_FREE char *inner = xformat("%s/data", path);
    return open(stat(inner, &status) == 0 ? inner : path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

int input_open(struct input *input, const char *path, struct input_watcher watcher)
{
    struct stat status;

    *input = (struct input){
        .name = xstrdup(strcmp(path, "-") == 0 ? "stdin" : path),
        .fd = open_path(path),
        .watcher = watcher,
    };
    if (input->fd < 0 || fstat(input->fd, &status))
        return fail("cannot read %s: %m; name a recording with -i", input->name);
    if (S_ISDIR(status.st_mode) || isatty(input->fd))
        return fail("%s is a %s; name a recording with -i", input->name,
                    S_ISDIR(status.st_mode) ? "directory" : "terminal");
    input->seekable = S_ISREG(status.st_mode) && lseek(input->fd, 0, SEEK_CUR) == 0;
    input->size = input->end = input->seekable ? (uint64_t)status.st_size : UINT64_MAX;
    return 0;
}

void input_close(struct input *input)
{
    close_indirect(&input->fd);
    buffer_free(&input->unread);
    free(input->name);
}

static bool may_proceed(struct input *input, bool will_wait)
{
    if (input->watcher.proceed && !input->watcher.proceed(input->watcher.context, will_wait))
        input->abandoned = true;
    return !input->abandoned;
}

long input_read_at(struct input *input, uint64_t offset, void *bytes, size_t size)
{
    size_t done = 0;

    while (done < size && offset < input->size) {
        ssize_t got = pread(input->fd, (char *)bytes + done, size - done, (off_t)(offset + done));

        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return fail_errno("cannot read %s at offset %" PRIu64, input->name, offset + done);
        done += MAX(got, 0);
    }
    return (long)done;
}

static long read_stream(struct input *input, void *bytes, size_t room)
{
    struct buffer *unread = &input->unread;
    struct pollfd ready = {.fd = input->fd, .events = POLLIN};

    if (unread->size) {
        size_t size = MIN(room, unread->size);

        memcpy(bytes, unread->bytes, size);
        buffer_consume(unread, size);
        return (long)size;
    }
    for (int timeout = 0;; timeout = WAIT_MILLISECONDS) {
        if (poll(&ready, 1, timeout) > 0) {
            ssize_t got = read(input->fd, bytes, room);

            if (got >= 0)
                return got;
            if (errno != EINTR && errno != EAGAIN)
                return fail_errno("cannot read %s", input->name);
        }
        if (!may_proceed(input, true))
            return 0;
    }
}

/* Adds to the `size` bytes that are there until there are `wanted`, or the input ends. */
static long read_up_to(struct input *input, char *bytes, size_t size, size_t wanted, size_t room)
{
    while (size < wanted && input->position < input->end && may_proceed(input, false)) {
        size_t most = MIN(room - size, input->end - input->position);
        long got = input->seekable ? input_read_at(input, input->position, bytes + size, most)
                                   : read_stream(input, bytes + size, most);

        if (got < 0)
            return -1;
        if (got == 0)
            break;
        input->position += got;
        size += got;
    }
    return (long)size;
}

long input_read(struct input *input, void *bytes, size_t size)
{
    return read_up_to(input, bytes, 0, size, size);
}

long input_read_records(struct input *input, void *bytes, size_t room)
{
    long size = read_up_to(input, bytes, 0, sizeof(struct record), room);

    if (size < (long)sizeof(struct record))
        return size;
    return read_up_to(input, bytes, size, ((const struct record *)bytes)->size, room);
}

void input_unread(struct input *input, const void *bytes, size_t size)
{
    struct buffer *unread = &input->unread;

    input->position -= size;
    if (input->seekable || !size)
        return;
    buffer_extend(unread, size);
    memmove(unread->bytes + size, unread->bytes, unread->size - size);
    memcpy(unread->bytes, bytes, size);
}

int input_skip(struct input *input, uint64_t size)
{
    if (input->seekable) {
        uint64_t left = input->end - input->position;

        input->position += MIN(size, left);
        return size <= left;
    }

    AUTO_FREE char *discarded = xrealloc(NULL, COPY_SIZE);
    while (size) {
        long got = input_read(input, discarded, MIN(size, COPY_SIZE));

        if (got <= 0)
            return (int)got;
        size -= got;
    }
    return 1;
}

int input_spool(struct input *input)
{
    const char *directory = getenv("TMPDIR") ?: "/tmp";
    AUTO_FREE char *path = xformat("%s/hookperf.XXXXXX", directory);
    AUTO_FREE char *bytes = xrealloc(NULL, COPY_SIZE);
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    bool failed = fd < 0 || unlink(path);
    long got = 0;

    while (!failed && (got = input_read(input, bytes, COPY_SIZE)) > 0)
        failed = fd_write_all(fd, bytes, got) < (size_t)got;
    if (failed)
        return fail("cannot copy %s to %s: %m; the file format needs seeking, so name the file "
                    "with -i, or set TMPDIR",
                    input->name, directory);
    if (got < 0)
        return -1;
    if (dup3(fd, input->fd, O_CLOEXEC) < 0)
        return fail_errno("cannot read the copy of %s", input->name);
    input->seekable = true;
    input->size = input->end = input->position;
    input->position = 0;
    return 0;
}

int input_fail_damaged(const struct input *input, uint64_t offset)
{
    return fail_within("%s is damaged at offset %" PRIu64, input->name, offset);
}
