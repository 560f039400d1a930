#include "script/stdio.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/own_code.h"
#include "base/progress.h"

#define STOP_CHECK_MS 50

static struct {
    bool installed;
    bool may_block; /* anything but a regular file */
    atomic_bool stopping;
    struct buffer held;
    int error;
    stdio_diverter *divert;
    void *diverter_context;
    char buffer[64 << 10];
} out;

/* Returns how much was written before an error, or before the run was stopped. */
static size_t write_until_stopped(const char *bytes, size_t size)
{
    size_t done = 0;

    while (done < size && !out.error) {
        struct pollfd room = {.fd = STDOUT_FILENO, .events = POLLOUT};
        /* A pipe that has any room takes PIPE_BUF bytes without blocking. */
        size_t piece = out.may_block ? MIN(size - done, PIPE_BUF) : size - done;

        if (out.may_block && poll(&room, 1, out.stopping ? 0 : STOP_CHECK_MS) <= 0) {
            if (out.stopping)
                break;
            continue;
        }

        ssize_t wrote = write(STDOUT_FILENO, bytes + done, piece);
        if (wrote < 0 && errno != EINTR && errno != EAGAIN)
            out.error = errno;
        done += MAX(wrote, 0);
    }
    return done;
}

static bool is_diverted(int fd, const char *bytes, size_t size)
{
    return out.divert && out.divert(out.diverter_context, fd, bytes, size);
}

void stdio_divert(stdio_diverter *divert, void *context)
{
    out.divert = divert;
    out.diverter_context = context;
}

/* An error is kept for the recording to act on. It is no fault of the hook that printed. */
static ssize_t write_stdout(void *cookie, const char *bytes, size_t size)
{
    OWN_CODE;

    if (is_diverted(STDOUT_FILENO, bytes, size))
        return (ssize_t)size;
    progress_make_way(STDOUT_FILENO, bytes, size);

    size_t done = out.held.size ? 0 : write_until_stopped(bytes, size);

    (void)cookie;
    if (!out.error)
        buffer_append(&out.held, bytes + done, size - done);
    return (ssize_t)size;
}

static ssize_t write_stderr(void *cookie, const char *bytes, size_t size)
{
    OWN_CODE;

    (void)cookie;
    if (is_diverted(STDERR_FILENO, bytes, size))
        return (ssize_t)size;
    progress_make_way(STDERR_FILENO, bytes, size);
    fd_write_all(STDERR_FILENO, bytes, size);
    return (ssize_t)size;
}

void stdio_install(void)
{
    struct stat status;

    if (out.installed)
        return;
    out.installed = true;
    out.may_block = fstat(STDOUT_FILENO, &status) || !S_ISREG(status.st_mode);
    fflush(stdout);
    stdout = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_stdout}) ?: stdout;
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_stderr}) ?: stderr;
    setvbuf(stdout, out.buffer, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, sizeof(out.buffer));
    setvbuf(stderr, NULL, _IONBF, 0);
}

void stdio_stop_waiting(void)
{
    out.stopping = true;
}

bool stdio_is_holding(void)
{
    return out.held.size;
}

int stdio_error(void)
{
    return out.error;
}

int stdio_flush(void)
{
    if (fflush(stdout) && !out.error)
        out.error = errno;
    return out.error;
}

int stdio_drain(void)
{
    stdio_flush();
    out.stopping = false;
    write_until_stopped(out.held.bytes, out.held.size);
    buffer_free(&out.held);
    return out.error;
}
