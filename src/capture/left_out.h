/*
 * The tasks that a user expects in a recording and that are not: the children that -p leaves out,
 * and those that the kernel stops following.
 */
#pragma once

#include "capture/target.h"
#include "stream/tasks.h"

struct process_time {
    int pid;
    long ticks;
};

/* A zeroed one is empty. */
typedef ARRAY(struct process_time) left_out_list;

left_out_list left_out_find(const struct target *target);

/* For a run without samples: gives a notice if any of them has worked or ended since. */
void left_out_explain(const left_out_list *children);

/* Starts zeroed. */
struct privileged_execs {
    size_t exits_seen;
    struct table told; /* the hashes of programs' names */
};

/* Tells, once for each program, of the tasks that the kernel has stopped following at an exec. */
void left_out_explain_execs(struct privileged_execs *execs, const struct target *target,
                            const struct tasks *tasks);
