/* The children that -p leaves out, watched so that a run can say when they did all the work. */
#pragma once

#include "capture/target.h"

struct process_time {
    int pid;
    long ticks;
};

/* A zeroed one is empty. */
typedef ARRAY(struct process_time) left_out_list;

left_out_list left_out_find(const struct target *target);

/* For a run without samples: gives a notice if any of them has worked or ended since. */
void left_out_explain(const left_out_list *children);
