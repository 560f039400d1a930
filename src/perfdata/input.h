/* Where a recording comes from: a file, or a pipe that can only be read once. */
#pragma once

#include "base/buffer.h"

struct input;

/* Told of every read. `will_wait` comes before blocking on a pipe. False ends the input there. */
struct input_watcher {
    void *context;
    bool (*proceed)(void *context, bool will_wait);
    /* May be NULL. Comes before a record changes the description that the run already uses. */
    void (*before_describing)(void *context);
};

struct input {
    char *name; /* for messages */
    int fd;
    bool seekable;
    bool abandoned;       /* by the watcher */
    uint64_t size;        /* UINT64_MAX for a pipe */
    uint64_t position;    /* of the next byte to be read */
    uint64_t end;         /* reading in sequence stops here */
    struct buffer unread; /* a pipe's bytes from `position` on */
    struct input_watcher watcher;
};

/* The path "-" is stdin. The caller closes the input whether or not this fails. */
int input_open(struct input *input, const char *path, struct input_watcher watcher);
void input_close(struct input *input);

/* Makes a pipe seekable, by copying it to a file that has no name. */
int input_spool(struct input *input);

/* These return how much they read, or -1. That is less than was asked for only at the end. */
long input_read(struct input *input, void *bytes, size_t size);
long input_read_at(struct input *input, uint64_t offset, void *bytes, size_t size);
/* Reads what is at hand, but at least one whole record. There must be room for the largest. */
long input_read_records(struct input *input, void *bytes, size_t room);

/* Takes back the last `size` bytes that were read. */
void input_unread(struct input *input, const void *bytes, size_t size);
/* Returns 1, or 0 if the input ends first, or -1. */
int input_skip(struct input *input, uint64_t size);

/* Puts the name and the offset before the current failure message. */
int input_fail_damaged(const struct input *input, uint64_t offset);
