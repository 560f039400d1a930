#include "script/stdio.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/own_code.h"
#include "base/progress.h"
#include "base/stop.h"

static struct {
    bool installed;
    struct buffer held; /* for stdout, which stalled after a stop */
    int error;
    uint64_t shown;
    bool has_left_stderr; /* it stalled after a stop */
    stdio_diverter *divert;
    void *diverter_context;
    char buffer[64 << 10];
} out;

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

    stdio_add_shown(size);
    if (is_diverted(STDOUT_FILENO, bytes, size))
        return (ssize_t)size;
    progress_make_way(STDOUT_FILENO, bytes, size);

    size_t done = out.held.size || out.error ? 0 : stop_write(STDOUT_FILENO, bytes, size, 0);

    (void)cookie;
    if (done == size || out.error)
        return (ssize_t)size;
    if (out.held.size || errno == ETIMEDOUT)
        buffer_append(&out.held, bytes + done, size - done);
    else
        out.error = errno;
    return (ssize_t)size;
}

static ssize_t write_stderr(void *cookie, const char *bytes, size_t size)
{
    OWN_CODE;

    (void)cookie;
    if (is_diverted(STDERR_FILENO, bytes, size))
        return (ssize_t)size;
    progress_make_way(STDERR_FILENO, bytes, size);
    if (!out.has_left_stderr && stop_write(STDERR_FILENO, bytes, size, STOP_PATIENCE) < size)
        out.has_left_stderr = errno == ETIMEDOUT;
    return (ssize_t)size;
}

void stdio_install(void)
{
    if (out.installed)
        return;
    out.installed = true;
    fflush(stdout);
    stdout = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_stdout}) ?: stdout;
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_stderr}) ?: stderr;
    setvbuf(stdout, out.buffer, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, sizeof(out.buffer));
    setvbuf(stderr, NULL, _IONBF, 0);
}

void stdio_add_shown(size_t size)
{
    out.shown += size;
}

uint64_t stdio_shown(void)
{
    return out.shown;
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

/* Someone at the terminal may be reading in a pager, and can press Ctrl-C to end the wait. */
static bool may_be_paged(void)
{
    return (!stop_signal() || stop_signal() == SIGINT) && !isatty(STDOUT_FILENO) &&
           tcgetpgrp(STDERR_FILENO) == getpgrp();
}

int stdio_drain(void)
{
    uint64_t patience = may_be_paged() ? TIME_NEVER : STOP_PATIENCE;

    stdio_flush();
    if (stop_write(STDOUT_FILENO, out.held.bytes, out.held.size, patience) < out.held.size)
        out.error = errno;
    buffer_free(&out.held);
    return out.error;
}
