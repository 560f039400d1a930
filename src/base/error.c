#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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

#define COMPOSE(cause, format)             \
    do {                                   \
        va_list arguments;                 \
        va_start(arguments, format);       \
        compose(cause, format, arguments); \
        va_end(arguments);                 \
    } while (0)

int fail(const char *format, ...)
{
    COMPOSE(NULL, format);
    return -1;
}

int fail_errno(const char *format, ...)
{
    COMPOSE(strerror(errno), format);
    return -1;
}

int fail_within(const char *format, ...)
{
    COMPOSE(message, format);
    return -1;
}

const char *failure_message(void)
{
    return message;
}
