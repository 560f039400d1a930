#include "bpf/inbox.h"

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
/* Small rounds are joined into bundles of about this size. */
#define BUNDLE_BYTES (60U << 10)

struct hp_inbox {
    struct inbox_options options;
    int epoll_fd, stop_fd, ready_fd;
    pthread_t thread;
    bool has_thread;
    atomic_bool stopped;

    pthread_mutex_t feeds_lock;
    ARRAY(struct feed *) feeds;
    uint32_t streams;
    struct buffer collected; /* the thread's own, until it has ended */

    pthread_mutex_t bundles_lock;
    ARRAY(struct buffer) bundles;
    atomic_size_t bytes; /* in `bundles` and `opened` */

    /* The main thread's own. */
    struct buffer opened;
    struct hp_letters unread;
};

struct hp_inbox *inbox_new(void)
{
    struct hp_inbox *inbox = xzalloc(sizeof(*inbox));

    inbox->epoll_fd = inbox->stop_fd = inbox->ready_fd = -1;
    pthread_mutex_init(&inbox->feeds_lock, NULL);
    pthread_mutex_init(&inbox->bundles_lock, NULL);
    return inbox;
}

void inbox_configure(struct hp_inbox *inbox, const struct inbox_options *options)
{
    inbox->options = *options;
}

/* Passes on what was collected. The caller has locked the bundles, and this unlocks them. */
static void post_and_unlock(struct hp_inbox *inbox)
{
    struct buffer *letters = &inbox->collected;
    size_t count = inbox->bundles.count;

    if (!count || inbox->bundles.items[count - 1].size >= BUNDLE_BYTES)
        array_push(&inbox->bundles, (struct buffer){0});
    buffer_append(&inbox->bundles.items[inbox->bundles.count - 1], letters->bytes, letters->size);
    inbox->bytes += letters->size;
    pthread_mutex_unlock(&inbox->bundles_lock);
    buffer_truncate(letters, 0);
    if (!count)
        eventfd_write(inbox->ready_fd, 1);
}

/* Returns whether more is known to wait. */
static bool collect(struct hp_inbox *inbox, bool to_the_last)
{
    bool more = false;

    pthread_mutex_lock(&inbox->feeds_lock);
    array_each (feed, &inbox->feeds)
        more |= (*feed)->collect(*feed, &inbox->collected, to_the_last);
    pthread_mutex_unlock(&inbox->feeds_lock);
    return more;
}

static void *run(void *argument)
{
    struct hp_inbox *inbox = argument;
    struct epoll_event ignored;

    /* Where that is allowed, a busy workload cannot keep this thread from a filling buffer. */
    setpriority(PRIO_PROCESS, gettid(), -20);

    while (!inbox->stopped) {
        bool is_full = inbox->bytes + inbox->collected.size > inbox->options.limit;
        bool more = !is_full && collect(inbox, false);
        size_t size = inbox->collected.size;

        /* The main thread may have lost its CPU with the lock in hand, so it is not waited for. */
        if (size && pthread_mutex_trylock(&inbox->bundles_lock) == 0)
            post_and_unlock(inbox);
        if (inbox->bytes)
            inbox->options.alert(inbox->options.context);
        if (is_full)
            usleep(FULL_PAUSE_US);
        else if (size && size < SMALL_ROUND_BYTES)
            usleep(GATHERING_PAUSE_US);
        else if (!more)
            epoll_wait(inbox->epoll_fd, &ignored, 1, ROUND_MS);
    }
    return NULL;
}

static int watch(struct hp_inbox *inbox, int fd)
{
    if (epoll_ctl(inbox->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}))
        return fail_errno("cannot watch the buffer");
    return 0;
}

static void close_descriptors(struct hp_inbox *inbox)
{
    close_indirect(&inbox->epoll_fd);
    close_indirect(&inbox->stop_fd);
    close_indirect(&inbox->ready_fd);
}

static int start(struct hp_inbox *inbox)
{
    close_descriptors(inbox);
    inbox->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    inbox->stop_fd = eventfd(0, EFD_CLOEXEC);
    inbox->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (inbox->epoll_fd < 0 || inbox->stop_fd < 0 || inbox->ready_fd < 0)
        return fail_errno("cannot watch the buffer");
    if (watch(inbox, inbox->stop_fd) || thread_start(&inbox->thread, "hookperf-bpf", run, inbox))
        return -1;
    inbox->has_thread = true;
    return 0;
}

static void stop(struct hp_inbox *inbox)
{
    inbox->stopped = true;
    if (!inbox->has_thread)
        return;
    eventfd_write(inbox->stop_fd, 1);
    pthread_join(inbox->thread, NULL);
    inbox->has_thread = false;
}

void inbox_free(struct hp_inbox *inbox)
{
    if (!inbox)
        return;
    stop(inbox);
    array_each (feed, &inbox->feeds)
        (*feed)->free(*feed);
    array_free(&inbox->feeds);
    array_each (bundle, &inbox->bundles)
        buffer_free(bundle);
    array_free(&inbox->bundles);
    buffer_free(&inbox->collected);
    buffer_free(&inbox->opened);
    close_descriptors(inbox);
    free(inbox);
}

int inbox_add(struct hp_inbox *inbox, struct feed *feed)
{
    if (!inbox->stopped && ((!inbox->has_thread && start(inbox)) || watch(inbox, feed->ready_fd))) {
        feed->free(feed);
        return -1;
    }
    feed->stream = ++inbox->streams;
    pthread_mutex_lock(&inbox->feeds_lock);
    array_push(&inbox->feeds, feed);
    pthread_mutex_unlock(&inbox->feeds_lock);
    return 0;
}

void inbox_remove(struct hp_inbox *inbox, struct feed *feed)
{
    pthread_mutex_lock(&inbox->feeds_lock);
    array_each (other, &inbox->feeds) {
        if (*other == feed)
            *other = inbox->feeds.items[--inbox->feeds.count];
    }
    pthread_mutex_unlock(&inbox->feeds_lock);
    epoll_ctl(inbox->epoll_fd, EPOLL_CTL_DEL, feed->ready_fd, NULL);
    feed->free(feed);
}

void inbox_collect_last(struct hp_inbox *inbox)
{
    stop(inbox);
    collect(inbox, true);
    if (inbox->collected.size) {
        pthread_mutex_lock(&inbox->bundles_lock);
        post_and_unlock(inbox);
    }
}

bool inbox_has_letters(const struct hp_inbox *inbox)
{
    return inbox->bytes > 0;
}

int inbox_ready_fd(const struct hp_inbox *inbox)
{
    return inbox->ready_fd;
}

struct hp_letters *inbox_peek(struct hp_inbox *inbox)
{
    eventfd_t ignored;

    if (inbox->unread.next < inbox->unread.size)
        return &inbox->unread;
    inbox->bytes -= inbox->opened.size;
    buffer_free(&inbox->opened);

    pthread_mutex_lock(&inbox->bundles_lock);
    if (inbox->bundles.count) {
        inbox->opened = inbox->bundles.items[0];
        array_remove_first(&inbox->bundles);
    } else if (inbox->ready_fd >= 0) {
        eventfd_read(inbox->ready_fd, &ignored);
    }
    pthread_mutex_unlock(&inbox->bundles_lock);

    inbox->unread = (struct hp_letters){(uint8_t *)inbox->opened.bytes, inbox->opened.size, 0};
    return inbox->opened.size ? &inbox->unread : NULL;
}
