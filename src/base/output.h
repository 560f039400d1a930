/*
 * The one way to open a file for writing, for recordings and for what scripts write. It is safe
 * as root in a directory that others can write to. A regular file starts as a draft beside its
 * final name, so that a run which fails leaves the earlier file as it was.
 */
#pragma once

#include "base/destination.h"

#define OUTPUT_STALLED "the reader stalled after the run was told to stop"

enum output_kind {
    /* Only its owner may read it, and what had its name, even a link, becomes NAME.old. */
    OUTPUT_RECORDING,
    /* It is written where a link leads, and never in the place of a recording. */
    OUTPUT_REPORT,
};

/* A zeroed output is closed. An open one must stay where it is in memory. */
struct output {
    char *path; /* as messages show it */
    enum output_kind kind;
    struct destination destination;
    char *draft; /* NULL once published, and for what is written in place */
    int fd;
    bool seekable;
    struct output *next_with_draft;
};

/* A relative path starts from the directory `base`. It waits for the reader of a FIFO. */
int output_open(struct output *output, enum output_kind kind, int base, const char *path);
/* Fails if output_open() would, but leaves nothing there and disturbs no reader. */
int output_check(enum output_kind kind, int base, const char *path);

/* Returns how much was written; when that is less than `size`, errno says why. */
size_t output_write(const struct output *output, const void *bytes, size_t size);
/* Fails with the cause and the remedy for that errno. */
int output_fail_write(const struct output *output, int error);

/* Gives the draft its name. */
int output_publish(struct output *output);
/* Removes a draft that was never published. */
void output_close(struct output *output);
/* For a process that is about to end without closing its outputs. Safe in a signal handler. */
void output_remove_drafts(void);

/* Whether the path is another spelling of "-", such as /dev/stdout. */
bool output_names_stdout(const char *path);
/* Moves stdout to a descriptor of its own and points the old one at stderr. Returns the new one. */
int output_take_stdout(void);
/* Makes an output of that descriptor. */
void output_open_stdout(struct output *output, int fd);
