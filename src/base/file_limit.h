/* The limit on open files. The usual soft one suits select(), and not an event for each CPU. */
#pragma once

#include <sys/resource.h>

/*
 * To the hard limit; fails if that is too low to begin with. A child that is forked later inherits
 * the new limit, so fork the workload first.
 */
int file_limit_raise(void);

rlim_t file_limit(void);

/*
 * For what is opened by the hundred. Returns `fd`, unless that leaves too few for the odd file,
 * whose reader would give some other cause: then it is closed, and the result is -1 with EMFILE.
 */
int file_limit_admit(int fd);

/* The command for sh, made to run under the limit that hookperf was started with. */
char *file_limit_restore_for(const char *command);
