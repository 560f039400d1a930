/*
 * What goes over a REPL's socket. Any program may send lines of text and get text back. `attach`
 * needs more, so it sends frames, and is then answered in frames.
 */
#pragma once

#include "base/buffer.h"

#define LONGEST_LINE (64 << 10)

enum message {
    /* From a client. */
    MESSAGE_LINE = 'l',
    MESSAGE_CHUNK = 'k',    /* code that no further line will complete */
    MESSAGE_COMPLETE = 'c', /* the text before the cursor */
    MESSAGE_WATCH = 'w',    /* a line whose output is to come apart from that of hooks */
    MESSAGE_INTERRUPT = 'i',
    MESSAGE_TOO_LONG = 't', /* stands for a line over the limit */
    MESSAGE_GOODBYE = 'g',  /* stands for the end of its input */

    /* From the server. Each message from a client is answered with one of the last three. */
    MESSAGE_OUTPUT = 'O',
    MESSAGE_ERROR_OUTPUT = 'E',
    MESSAGE_REPLY = 'C', /* that output; or lines: what is being completed, then each candidate */
    MESSAGE_DONE = 'D',
    MESSAGE_FAILED = 'F',
    MESSAGE_MORE = 'M', /* the code is not complete yet */
};

#define FRAME_MARK '\001'

struct __attribute__((packed)) frame_header {
    char mark;
    char kind; /* enum message */
    uint32_t size;
};

struct frame {
    enum message kind;
    const char *text;
    size_t size;
};

void frame_append(struct buffer *out, enum message kind, const void *text, size_t size);

/* `bytes` start with FRAME_MARK. Returns how many the frame takes, or zero if it is incomplete. */
size_t frame_parse(const char *bytes, size_t size, struct frame *frame);

bool is_quit_command(const char *line);
bool is_watch_command(const char *line);
