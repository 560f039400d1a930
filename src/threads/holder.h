/* The thread that a mutex's owner stands for, as hookperf's PID namespace numbers it. */
#pragma once

#include "threads/mutex.h"

struct holder {
    int pid, tid;   /* zero unless exactly one thread can be meant */
    bool is_absent; /* none can: it has ended, or was left behind by a fork */
};

struct holder holder_find(const struct glimpse *waiter, const struct mutex *mutex);
