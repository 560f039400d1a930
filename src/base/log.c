#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static enum log_level shown_level = LOG_NOTICE;

void log_set_level(enum log_level level)
{
    shown_level = level;
}

void log_line(enum log_level level, const char *format, ...)
{
    if (level > shown_level)
        return;

    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);

    /* On a terminal, what scripts printed earlier should appear earlier. */
    fflush(stdout);
    fprintf(stderr, "hookperf: %s\n", length < 0 ? format : text);
    if (length >= 0)
        free(text);
}

int log_failure(void)
{
    log_error("%s", failure_message());
    return EXIT_CANNOT_RUN;
}
