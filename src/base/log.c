#include "base/log.h"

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
    int length;

    WITH_ARGUMENTS(format, length = vasprintf(&text, format, arguments));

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
