#include "base/error.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/file_limit.h"

/* Room for the end of a verifier log or a page of compiler errors. */
static _Thread_local char message[8192];

/* The arguments may point into the current message, hence the draft. */
static void compose(const char *cause, const char *format, va_list arguments)
{
    int saved_errno = errno;
    char draft[sizeof(message)];
    int length = vsnprintf(draft, sizeof(draft), format, arguments);

    if (cause && length >= 0 && (size_t)length < sizeof(draft))
        snprintf(draft + length, sizeof(draft) - length, ": %.8000s", cause);
    memcpy(message, draft, strlen(draft) + 1);
    errno = saved_errno;
}

int fail(const char *format, ...)
{
    WITH_ARGUMENTS(format, compose(NULL, format, arguments));
    return -1;
}

int fail_errno(const char *format, ...)
{
    char cause[128];

    if (errno == EMFILE)
        snprintf(
            cause, sizeof(cause),
            "too many open files for the limit of %ju; raise it with `ulimit -n`, or record less",
            (uintmax_t)file_limit());
    WITH_ARGUMENTS(format, compose(errno == EMFILE ? cause : strerror(errno), format, arguments));
    return -1;
}

int fail_within(const char *format, ...)
{
    WITH_ARGUMENTS(format, compose(message, format, arguments));
    return -1;
}

const char *failure_message(void)
{
    return message;
}
