/* A client's end of the socket. */
#pragma once

#include "repl/protocol.h"

struct link {
    int fd;
    struct buffer received;
    bool closed;

    unsigned unanswered;
    enum message verdict; /* the last answer */
    struct buffer reply;

    /* Is given what the server prints; `fd` is stdout or stderr. */
    void (*show)(void *context, int fd, const char *text, size_t size);
    void *context;
};

void link_send(struct link *link, enum message kind, const char *text, size_t size);

/* Reads once, which waits unless poll() has said otherwise, and handles what is complete. */
void link_receive(struct link *link);

void link_close(struct link *link);
