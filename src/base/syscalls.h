/* The names and numbers of system calls. This is also cdef text. */
#pragma once

enum {
    HP_MOST_SYSCALLS = 512, /* no number that has a name is as large */
    /* 32-bit calls have numbers of their own. With this added, a number tells which call it is. */
    HP_SYSCALL_32 = 10000,
};

#ifndef HP_CDEF
/* `arch` is as in `uname -m`. NULL for a number or an architecture that is not known. */
const char *syscall_name(const char *arch, long number);

/* The number on this machine of the call that such a tracepoint is for; else -1. */
int syscall_of_tracepoint(const char *system, const char *name);
#endif
