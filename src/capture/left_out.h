/* The tasks that a user expects in a recording, and that the kernel stops following. */
#pragma once

#include "capture/target.h"
#include "stream/tasks.h"

/* Starts zeroed. */
struct privileged_execs {
    size_t exits_seen;
    struct table told; /* the hashes of programs' names */
};

/* Tells, once for each program, of the tasks that the kernel has stopped following at an exec. */
void left_out_explain_execs(struct privileged_execs *execs, const struct target *target,
                            const struct tasks *tasks);
