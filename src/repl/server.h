/*
 * The thread that talks to REPL clients, so that none of them can hold up the recording, and so
 * that an interrupt gets through while a line runs. The main thread takes requests from it.
 */
#pragma once

#include "repl/connection.h"

/* Clients are numbered from here; the first is the console, whether or not there is one. */
#define CONSOLE_CLIENT 1

/* Called on the server's thread. */
struct server_events {
    void *context;
    void (*request_waiting)(void *context);
    void (*interrupt)(void *context); /* for the request that is being served */
    void (*console_left)(void *context);
};

struct server;

/* `path` may be NULL, and `console_fd` may be -1. The server takes over the descriptor. */
struct server *server_start(const char *path, int console_fd, struct server_events events);
/* Gives clients a moment to read what is left for them. */
void server_stop(struct server *server);

/* Lets the console read all that is left for it, and hangs up. */
void server_dismiss_console(struct server *server);

bool server_has_requests(const struct server *server);
/* Clients take turns. The caller frees the text, and ends with server_answer(). */
bool server_take(struct server *server, struct request *request);
void server_answer(struct server *server, enum message verdict);

/* False if the client has left. Only the console is ever waited for. */
bool server_print(struct server *server, int client, enum message kind, const void *text,
                  size_t size);
