/* The user's side of a REPL. These take over the descriptor, and return an exit status. */
#pragma once

#define EXIT_LINE_FAILED 1

/* Runs one chunk. */
int client_evaluate(int fd, const char *code);

/* Runs what comes from stdin, with a prompt if that is a terminal. */
int client_converse(int fd);
