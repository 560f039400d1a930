/* The chunks that the capture thread has filled and the main thread has not yet taken. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "stream/order.h"

struct backlog {
    pthread_mutex_t lock;
    struct chunk *first, *last;
    atomic_size_t bytes;
    int ready_fd; /* readable when there may be something to take */
};

int backlog_init(struct backlog *backlog);
void backlog_destroy(struct backlog *backlog);
void backlog_put(struct backlog *backlog, struct chunk *chunk);
/* NULL when empty. */
struct chunk *backlog_take(struct backlog *backlog);
