/*
 * The one error convention: a function that fails returns -1 or NULL and leaves a message for its
 * thread. A message gives the cause, then the remedy. Only the caller that gives up prints it.
 */
#pragma once

#include <stdarg.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, (position), (position) + 1)))

/* Runs the statement with `arguments`, the va_list of those after `format`. */
#define WITH_ARGUMENTS(format, statement) \
    do {                                  \
        va_list arguments;                \
        va_start(arguments, format);      \
        statement;                        \
        va_end(arguments);                \
    } while (0)

/* The exit status of a run in which hookperf could not do its job. */
#define EXIT_CANNOT_RUN 125

/* These return -1 and leave errno as it was. */
int fail(const char *format, ...) PRINTF_LIKE(1);
int fail_errno(const char *format, ...) PRINTF_LIKE(1);  /* appends ": <errno's text>" */
int fail_within(const char *format, ...) PRINTF_LIKE(1); /* prefixes the current message */

const char *failure_message(void);
