/*
 * hookperf's own words. They go to stderr, because stdout belongs to scripts. A message may quote
 * any name, so it is escaped: see printable_append_message().
 */
#pragma once

#include "base/ctypes.h"
#include "base/error.h"

enum log_level {
    LOG_ERROR,  /* always shown */
    LOG_NOTICE, /* hidden by -q */
    LOG_DETAIL, /* shown by -v */
};

void log_set_level(enum log_level level);
bool log_shows(enum log_level level);
void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2);

#define log_error(...) log_line(LOG_ERROR, __VA_ARGS__)
#define log_notice(...) log_line(LOG_NOTICE, __VA_ARGS__)
#define log_detail(...) log_line(LOG_DETAIL, __VA_ARGS__)

/* Prints the thread's failure message and returns EXIT_CANNOT_RUN. */
int log_failure(void);
