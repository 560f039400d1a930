/* The server's end of one client: bounded buffers both ways, and no call that waits. */
#pragma once

#include "base/memory.h"
#include "repl/protocol.h"

struct request {
    int client;
    enum message kind;
    struct buffer text;
};

struct connection {
    int id;
    int fd;
    bool framed;
    bool said_all;    /* nothing more will be read */
    bool unreachable; /* nothing more can be written */
    bool interrupted; /* set when an interrupt arrives; the server clears it */

    struct buffer received;
    bool skipping_line;
    ARRAY(struct request) requests;

    struct buffer unsent;
    size_t sent; /* of the unsent */
    uint64_t dropped_bytes;
};

struct connection *connection_new(int id, int fd);
void connection_free(struct connection *connection);

/* The poll() events that it waits for. A client that sends more than is served has to wait. */
short connection_interest(const struct connection *connection);
void connection_receive(struct connection *connection);
void connection_send(struct connection *connection);

size_t connection_unsent(const struct connection *connection);
bool connection_is_congested(const struct connection *connection);

void connection_queue(struct connection *connection, enum message kind, const void *text,
                      size_t size);
/* The same, but for a client that does not keep up, the text is dropped and counted. */
void connection_offer(struct connection *connection, enum message kind, const void *text,
                      size_t size);
