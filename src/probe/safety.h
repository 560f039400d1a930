/*
 * Where the kernel's trampoline can be set. It ends a program that unwinds through it, or that goes
 * by the return address which it has replaced. So all that runs while it is set has to be known.
 */
#pragma once

#include "probe/routines.h"

enum finding {
    NOT_SURVEYED,
    FOUND_POSSIBLE,
    FOUND_IMPOSSIBLE
};

/* Set `binary` and `files`, and zero the rest. It keeps what it has read for the next question. */
struct safety {
    struct binary *binary;
    struct target_files *files; /* whose functions may take the place of the binary's */
    struct routines routines;
    enum finding cancelling, unwinding;
};

/* For a trampoline that only saves time: all that runs under it has to be in the binary, and known.
 */
struct safety safety_strict(struct binary *binary);

/* These fail with the cause, as a clause. `entry` is that of the function with the trampoline. */
int safety_check_exit(struct safety *safety, uint64_t entry, const struct exit *exit);
int safety_check_entry(struct safety *safety, uint64_t entry);

void safety_free(struct safety *safety);
