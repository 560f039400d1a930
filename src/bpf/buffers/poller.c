#include "bpf/buffers/poller.h"

#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "base/thread.h"

/* Not every record wakes the thread, so the buffers are also emptied this often. */
#define ROUND_MS 10
#define FULL_PAUSE_US 1000
/* A reader that keeps up with each record makes the program pay for a wake-up each time. */
#define SMALL_ROUND_BYTES (16U << 10)
#define GATHERING_PAUSE_US 50
/* Small rounds are joined into blocks of about this size. */
#define BLOCK_BYTES (60U << 10)

struct hp_poller {
    struct poller_options options;
    int epoll_fd, stop_fd, ready_fd;
    pthread_t thread;
    bool has_thread;
    atomic_bool stopped;

    pthread_mutex_t readers_lock;
    ARRAY(struct buffer_reader *) readers;
    uint32_t last_buffer_id;
    struct buffer collected; /* the thread's own, until it has ended */

    pthread_mutex_t blocks_lock;
    ARRAY(struct buffer) blocks;
    atomic_size_t bytes; /* in `blocks` and `opened` */

    /* The main thread's own. */
    struct buffer opened;
    struct hp_bpf_records unread;
};

struct hp_poller *poller_new(void)
{
    struct hp_poller *poller = xzalloc(sizeof(*poller));

    poller->epoll_fd = poller->stop_fd = poller->ready_fd = -1;
    pthread_mutex_init(&poller->readers_lock, NULL);
    pthread_mutex_init(&poller->blocks_lock, NULL);
    return poller;
}

void poller_configure(struct hp_poller *poller, const struct poller_options *options)
{
    poller->options = *options;
}

/* Passes on what was collected. The caller has locked the blocks, and this unlocks them. */
static void post_and_unlock(struct hp_poller *poller)
{
    struct buffer *records = &poller->collected;
    size_t count = poller->blocks.count;

    if (!count || poller->blocks.items[count - 1].size >= BLOCK_BYTES)
        array_push(&poller->blocks, (struct buffer){0});
    buffer_append(&poller->blocks.items[poller->blocks.count - 1], records->bytes, records->size);
    poller->bytes += records->size;
    pthread_mutex_unlock(&poller->blocks_lock);
    buffer_truncate(records, 0);
    if (!count)
        eventfd_write(poller->ready_fd, 1);
}

/* Returns whether more is known to wait. */
static bool collect(struct hp_poller *poller, bool to_the_last)
{
    bool more = false;

    pthread_mutex_lock(&poller->readers_lock);
    array_each (reader, &poller->readers)
        more |= (*reader)->collect(*reader, &poller->collected, to_the_last);
    pthread_mutex_unlock(&poller->readers_lock);
    return more;
}

static void *run(void *argument)
{
    struct hp_poller *poller = argument;
    struct epoll_event ignored;

    /* Where that is allowed, a busy workload cannot keep this thread from a filling buffer. */
    setpriority(PRIO_PROCESS, gettid(), -20);

    while (!poller->stopped) {
        bool is_full = poller->bytes + poller->collected.size > poller->options.limit;
        bool more = !is_full && collect(poller, false);
        size_t size = poller->collected.size;

        /* The main thread may have lost its CPU with the lock in hand, so it is not waited for. */
        if (size && pthread_mutex_trylock(&poller->blocks_lock) == 0)
            post_and_unlock(poller);
        if (poller->bytes)
            poller->options.alert(poller->options.context);
        if (is_full)
            usleep(FULL_PAUSE_US);
        else if (size && size < SMALL_ROUND_BYTES)
            usleep(GATHERING_PAUSE_US);
        else if (!more)
            epoll_wait(poller->epoll_fd, &ignored, 1, ROUND_MS);
    }
    return NULL;
}

static int watch(struct hp_poller *poller, int fd)
{
    if (epoll_ctl(poller->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}))
        return fail_errno("cannot watch the buffer");
    return 0;
}

static void close_descriptors(struct hp_poller *poller)
{
    close_indirect(&poller->epoll_fd);
    close_indirect(&poller->stop_fd);
    close_indirect(&poller->ready_fd);
}

static int start(struct hp_poller *poller)
{
    close_descriptors(poller);
    poller->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    poller->stop_fd = eventfd(0, EFD_CLOEXEC);
    poller->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (poller->epoll_fd < 0 || poller->stop_fd < 0 || poller->ready_fd < 0)
        return fail_errno("cannot watch the buffer");
    if (watch(poller, poller->stop_fd) ||
        thread_start(&poller->thread, "hookperf-bpf", run, poller))
        return -1;
    poller->has_thread = true;
    return 0;
}

static void stop(struct hp_poller *poller)
{
    poller->stopped = true;
    if (!poller->has_thread)
        return;
    eventfd_write(poller->stop_fd, 1);
    pthread_join(poller->thread, NULL);
    poller->has_thread = false;
}

void poller_free(struct hp_poller *poller)
{
    if (!poller)
        return;
    stop(poller);
    array_each (reader, &poller->readers)
        (*reader)->free(*reader);
    array_free(&poller->readers);
    array_each (block, &poller->blocks)
        buffer_free(block);
    array_free(&poller->blocks);
    buffer_free(&poller->collected);
    buffer_free(&poller->opened);
    close_descriptors(poller);
    free(poller);
}

int poller_add(struct hp_poller *poller, struct buffer_reader *reader)
{
    if (!poller->stopped &&
        ((!poller->has_thread && start(poller)) || watch(poller, reader->ready_fd))) {
        reader->free(reader);
        return -1;
    }
    reader->buffer_id = ++poller->last_buffer_id;
    pthread_mutex_lock(&poller->readers_lock);
    array_push(&poller->readers, reader);
    pthread_mutex_unlock(&poller->readers_lock);
    return 0;
}

void poller_remove(struct hp_poller *poller, struct buffer_reader *reader)
{
    pthread_mutex_lock(&poller->readers_lock);
    array_remove(&poller->readers, reader);
    pthread_mutex_unlock(&poller->readers_lock);
    epoll_ctl(poller->epoll_fd, EPOLL_CTL_DEL, reader->ready_fd, NULL);
    reader->free(reader);
}

void poller_collect_last(struct hp_poller *poller)
{
    stop(poller);
    collect(poller, true);
    if (poller->collected.size) {
        pthread_mutex_lock(&poller->blocks_lock);
        post_and_unlock(poller);
    }
}

bool poller_has_records(const struct hp_poller *poller)
{
    return poller->bytes > 0;
}

int poller_ready_fd(const struct hp_poller *poller)
{
    return poller->ready_fd;
}

struct hp_bpf_records *poller_peek(struct hp_poller *poller)
{
    eventfd_t ignored;

    if (poller->unread.next < poller->unread.size)
        return &poller->unread;
    poller->bytes -= poller->opened.size;
    buffer_free(&poller->opened);

    pthread_mutex_lock(&poller->blocks_lock);
    if (poller->blocks.count) {
        poller->opened = poller->blocks.items[0];
        array_remove_first(&poller->blocks);
    } else if (poller->ready_fd >= 0) {
        eventfd_read(poller->ready_fd, &ignored);
    }
    pthread_mutex_unlock(&poller->blocks_lock);

    poller->unread =
        (struct hp_bpf_records){(uint8_t *)poller->opened.bytes, poller->opened.size, 0};
    return poller->opened.size ? &poller->unread : NULL;
}
