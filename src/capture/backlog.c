#include "capture/backlog.h"

#include <sys/eventfd.h>

#include "base/files.h"

int backlog_init(struct backlog *backlog)
{
    *backlog = (struct backlog){.lock = PTHREAD_MUTEX_INITIALIZER};
    backlog->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return backlog->ready_fd < 0 ? fail_errno("cannot make an eventfd") : 0;
}

void backlog_destroy(struct backlog *backlog)
{
    for (struct chunk *chunk; (chunk = backlog_take(backlog));)
        free(chunk);
    close_indirect(&backlog->ready_fd);
}

void backlog_put(struct backlog *backlog, struct chunk *chunk)
{
    pthread_mutex_lock(&backlog->lock);

    bool was_empty = !backlog->first;
    if (!was_empty && chunk->size == 0) {
        /* Idle rounds merge, so a reader that was held up sees one step in time, not many. */
        backlog->last->horizon = chunk->horizon;
        free(chunk);
    } else {
        *(was_empty ? &backlog->first : &backlog->last->next) = chunk;
        backlog->last = chunk;
        backlog->bytes += chunk->size;
    }
    pthread_mutex_unlock(&backlog->lock);
    if (was_empty)
        eventfd_write(backlog->ready_fd, 1);
}

struct chunk *backlog_take(struct backlog *backlog)
{
    eventfd_t ignored;

    pthread_mutex_lock(&backlog->lock);

    struct chunk *chunk = backlog->first;
    if (chunk) {
        backlog->first = chunk->next;
        backlog->bytes -= chunk->size;
    } else {
        eventfd_read(backlog->ready_fd, &ignored);
    }
    pthread_mutex_unlock(&backlog->lock);
    return chunk;
}
