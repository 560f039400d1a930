#include "perfdata/readahead.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/thread.h"

#define SMALLEST_FILE (1 << 20)
/* Waking a thread takes as long as a chunk does, so each side lets the other sleep through half. */
#define QUEUE_LENGTH 64
#define HALF_QUEUE (QUEUE_LENGTH / 2)
#define WATCHER_INTERVAL (50 * MILLISECOND)

struct readahead {
    struct reader *reader;
    struct input_watcher watcher; /* the input's own, which is for the main thread */
    pthread_t thread;
    atomic_bool is_abandoned; /* by that watcher, or by readahead_free() */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct chunk *queue[QUEUE_LENGTH];
    size_t put, taken;
    bool is_awaited; /* the main thread has finished with the chunks that it took */
    bool is_closing; /* and will take no more */
};

static bool is_wanted(void *context, bool will_wait)
{
    (void)will_wait;
    return !((struct readahead *)context)->is_abandoned;
}

/* Returns once the main thread is where it would be had it done the reading itself. */
static void let_catch_up(void *context)
{
    struct readahead *ahead = context;

    pthread_mutex_lock(&ahead->lock);
    pthread_cond_broadcast(&ahead->changed);
    while (!ahead->is_closing && (ahead->taken < ahead->put || !ahead->is_awaited))
        pthread_cond_wait(&ahead->changed, &ahead->lock);
    pthread_mutex_unlock(&ahead->lock);
}

static void *run(void *argument)
{
    struct readahead *ahead = argument;

    for (bool is_last = false; !is_last;) {
        struct chunk *chunk = reader_next(ahead->reader);

        pthread_mutex_lock(&ahead->lock);
        is_last = chunk->horizon == TIME_NEVER;
        ahead->queue[ahead->put++ % QUEUE_LENGTH] = chunk;
        if (is_last || ahead->put - ahead->taken == HALF_QUEUE)
            pthread_cond_broadcast(&ahead->changed);
        while (ahead->put - ahead->taken == QUEUE_LENGTH && !ahead->is_closing)
            pthread_cond_wait(&ahead->changed, &ahead->lock);
        is_last |= ahead->is_closing;
        pthread_mutex_unlock(&ahead->lock);
    }
    return NULL;
}

static bool would_help(const struct input *input)
{
    cpu_set_t cpus;

    return input->seekable && input->size >= SMALLEST_FILE &&
           (sched_getaffinity(0, sizeof(cpus), &cpus) || CPU_COUNT(&cpus) > 1);
}

struct readahead *readahead_new(struct reader *reader)
{
    if (!would_help(reader_input(reader)))
        return NULL;

    struct readahead *ahead = xzalloc(sizeof(*ahead));
    *ahead = (struct readahead){
        .reader = reader,
        .watcher = reader_input(reader)->watcher,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    reader_set_watcher(reader, (struct input_watcher){ahead, is_wanted, let_catch_up});
    if (thread_start(&ahead->thread, "hookperf-reader", run, ahead) == 0)
        return ahead;
    reader_set_watcher(reader, ahead->watcher);
    free(ahead);
    return NULL;
}

void readahead_free(struct readahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->is_abandoned = ahead->is_closing = true;
    pthread_cond_broadcast(&ahead->changed);
    pthread_mutex_unlock(&ahead->lock);
    pthread_join(ahead->thread, NULL);
    while (ahead->taken < ahead->put)
        free(ahead->queue[ahead->taken++ % QUEUE_LENGTH]);
    reader_set_watcher(ahead->reader, ahead->watcher);
    free(ahead);
}

/* NULL if none comes for a while, as when the reader has to scan far ahead. */
static struct chunk *take(struct readahead *ahead)
{
    struct chunk *chunk = NULL;

    pthread_mutex_lock(&ahead->lock);
    if (ahead->taken == ahead->put) {
        struct timespec deadline = clock_timespec(clock_now() + WATCHER_INTERVAL);

        ahead->is_awaited = true;
        pthread_cond_broadcast(&ahead->changed);
        pthread_cond_clockwait(&ahead->changed, &ahead->lock, CLOCK_MONOTONIC, &deadline);
    }
    if (ahead->taken < ahead->put) {
        chunk = ahead->queue[ahead->taken++ % QUEUE_LENGTH];
        ahead->is_awaited = false;
        if (ahead->put - ahead->taken == HALF_QUEUE)
            pthread_cond_broadcast(&ahead->changed);
    }
    pthread_mutex_unlock(&ahead->lock);
    return chunk;
}

struct chunk *readahead_next(struct readahead *ahead)
{
    for (;;) {
        if (!ahead->watcher.proceed(ahead->watcher.context, false))
            ahead->is_abandoned = true;

        struct chunk *chunk = take(ahead);
        if (chunk)
            return chunk;
    }
}
