/* The pthread mutex that a blocked thread waits for, and the owner that is written in it. */
#pragma once

#include "symbols/frame.h"
#include "threads/glimpse.h"

struct mutex {
    uint64_t address; /* zero if the thread is not known to wait for one */
    int owner;        /* an id in the owner's own PID namespace; zero if the mutex keeps none */
    bool is_shared;   /* the owner may be in another process */
    bool is_certain;  /* the kernel or a function's name vouches for it, and not only its layout */
};

/* The word that the thread waits on; zero unless it is in such a call of futex. */
uint64_t futex_of(const struct glimpse *glimpse);

/* `stack` is the thread's. The mutex is read as it is now. */
struct mutex mutex_awaited(const struct glimpse *glimpse, const struct hp_frames *stack);
