#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/printable.h"

static enum log_level shown_level = LOG_NOTICE;

void log_set_level(enum log_level level)
{
    shown_level = level;
}

bool log_shows(enum log_level level)
{
    return level <= shown_level;
}

void log_line(enum log_level level, const char *format, ...)
{
    if (level > shown_level)
        return;

    char *text;
    int length;
    AUTO_BUFFER struct buffer shown = {0};

    WITH_ARGUMENTS(format, length = vasprintf(&text, format, arguments));
    printable_append_message(&shown, length < 0 ? format : text);

    /* On a terminal, what scripts printed earlier should appear earlier. */
    fflush(stdout);
    fprintf(stderr, "hookperf: %s\n", buffer_text(&shown));
    if (length >= 0)
        free(text);
}

int log_failure(void)
{
    log_error("%s", failure_message());
    return EXIT_CANNOT_RUN;
}
