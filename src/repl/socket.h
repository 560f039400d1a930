/* The Unix socket of --listen, from both ends. */
#pragma once

#include <sys/types.h>

struct listener {
    int fd;
    char *path; /* NULL when not listening */
    ino_t inode;
};

/* Replaces a socket that nothing listens on, and no other file. */
int listener_open(struct listener *listener, const char *path);
void listener_close(struct listener *listener);

/* A new connection from this user or root; -1 if there is none. Others are told and turned away. */
int listener_accept(const struct listener *listener);

/* Sets errno too. */
int socket_connect(const char *path);
