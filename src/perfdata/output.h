/*
 * Where a recording goes. A file starts as a draft beside its final path, so that a run which
 * fails to start leaves an earlier recording as it was.
 */
#pragma once

#include "base/ctypes.h"

struct output {
    char *path;  /* "-" for stdout */
    char *draft; /* NULL once published, and for what is not a regular file */
    int fd;
    bool seekable;
};

/* Whether the path is another spelling of "-", such as /dev/stdout. */
bool output_names_stdout(const char *path);

/* Moves stdout to a descriptor of its own and points the old one at stderr. Returns the new one. */
int output_take_stdout(void);

/* `stdout_fd` is from output_take_stdout(), and is used when the path is "-". */
int output_open(struct output *output, const char *path, int stdout_fd);
/* Gives the draft its name. What had the name becomes PATH.old. */
int output_publish(struct output *output);
/* Removes a draft that was never published. */
void output_close(struct output *output);
