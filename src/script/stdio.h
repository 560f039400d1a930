/*
 * stdout and stderr as scripts get them. Time spent waiting for a slow reader is not charged to a
 * hook, and such a reader cannot keep a stopped recording from being finished.
 */
#pragma once

#include "base/ctypes.h"

/* Call before Lua starts. Later calls do nothing. */
void stdio_install(void);

/* Gets the first say over all output. Returns whether it has taken the bytes. */
typedef bool stdio_diverter(void *context, int fd, const char *bytes, size_t size);
void stdio_divert(stdio_diverter *divert, void *context);

/* The bytes that scripts have flushed to stdout, and those that they have added for their files. */
uint64_t stdio_shown(void);
void stdio_add_shown(size_t size);

/* After a stop, what stdout cannot take at once is held in memory. */
bool stdio_is_holding(void);

/* Returns the errno of stdout's first write error, or zero. */
int stdio_error(void);
/* The same, after sending on what is buffered. */
int stdio_flush(void);
/* The same, after writing what was held. ETIMEDOUT is a reader that was given up on. */
int stdio_drain(void);
