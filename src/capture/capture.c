#include "capture/capture.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "base/thread.h"
#include "capture/backlog.h"
#include "capture/jit_clocks.h"
#include "capture/stamps.h"
#include "elf/stamp.h"

/* Rare events never reach the watermark, so the rings are also emptied this often. */
#define IDLE_ROUND (50 * MILLISECOND)
/*
 * The main thread starts to skip hooks at the backlog's limit, but only between two calls. This
 * much more is held while one call lasts. After that the rings fill, and the kernel counts losses.
 */
#define BACKLOG_RESERVE (64 << 20)

struct capture {
    struct samplers *samplers;
    struct capture_options options;
    struct backlog backlog;
    struct table trimmed; /* see ring.h; a copy, since the main thread may add events */
    struct stamps stamps;
    int epoll_fd;
    int wake_fd;
    size_t live_descriptors;
    pthread_t thread;
    bool has_thread;
    atomic_bool stop_requested;
    _Atomic enum capture_end end;
    uint64_t end_time;
};

/* Without the events, which the main thread may be adding to: all have COMMON_SAMPLE_TYPE. */
static uint64_t time_of_last(const char *records, const char *end)
{
    enum {
        WORDS_BEFORE = 4,
        WORDS_FROM_END = 3
    };
    const struct record *last = (const struct record *)records;

    if (records == end)
        return 0;
    while ((const char *)record_after(last) < end)
        last = record_after(last);
    return last->type == PERF_RECORD_SAMPLE ? ((const loose_u64 *)last)[WORDS_BEFORE]
                                            : ((const loose_u64 *)end)[-WORDS_FROM_END];
}

/* Adds what the kernel leaves out. That is best done at once, while process and file are there. */
static void complete_mappings(struct capture *capture, char *records, const char *end)
{
    for (struct mmap2_record *record; records < end; records += record->header.size) {
        record = (void *)records;
        if (record->header.type != PERF_RECORD_MMAP2)
            continue;
        record->offset = jit_clocks_offset(record->pid, record->path, record->offset);
        if ((record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) ||
            !(record->protection & PROT_EXEC))
            continue;

        uint64_t time = time_of_last(records, records + record->header.size);
        uint32_t stamp =
            stamps_find(&capture->stamps, record->pid, record->path, record->inode, time);

        record->inode_generation = stamp_added(record->inode_generation, stamp);
    }
}

static void empty_rings(struct capture *capture, uint64_t horizon)
{
    struct tracking *tracking = samplers_tracking(capture->samplers);
    ring_list *rings = &tracking->rings;
    const struct buffer *calls = &capture->options.calls->records;

    call_ring_drain(capture->options.calls);

    size_t size = calls->size;
    array_each (ring, rings)
        size += ring_measure(ring, &capture->trimmed);

    struct chunk *chunk = chunk_new(size);
    char *out = chunk->bytes;

    array_each (ring, rings) {
        const char *records = out;

        out = ring_drain(ring, &capture->trimmed, out);
        if (ring->was_full && tracking_may_have_lost(tracking, ring)) {
            uint64_t time = time_of_last(records, out);

            chunk->gap.from = chunk->gap.until ? MIN(chunk->gap.from, time) : time;
            chunk->gap.until = clock_now();
        }
    }
    complete_mappings(capture, chunk->bytes, out);
    memcpy(out, buffer_text(calls), calls->size);
    chunk->horizon = horizon;
    backlog_put(&capture->backlog, chunk);
}

static enum capture_end wait_for_work(struct capture *capture)
{
    const struct capture_options *options = &capture->options;
    struct epoll_event ready[64];
    uint64_t next = MIN(options->deadline, options->delay_end);
    int timeout = clock_milliseconds_until(MIN(next, clock_now() + IDLE_ROUND));
    int count = epoll_wait(capture->epoll_fd, ready, COUNT_OF(ready), timeout);
    bool target_ended = false;
    eventfd_t ignored;

    for (int i = 0; i < count; i++) {
        int fd = ready[i].data.fd;

        if (fd == capture->wake_fd) {
            eventfd_read(fd, &ignored);
        } else if (fd == options->workload_fd) {
            target_ended = true;
        } else if (ready[i].events & EPOLLHUP) {
            /* The thread is gone, and so are all that inherited the event from it. */
            epoll_ctl(capture->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
            target_ended |= --capture->live_descriptors == 0 && options->workload_fd < 0;
        }
    }
    if (capture->stop_requested)
        return CAPTURE_REQUESTED;
    if (target_ended)
        return CAPTURE_TARGET_ENDED;
    return clock_now() >= options->deadline ? CAPTURE_DEADLINE : CAPTURE_RUNNING;
}

static void *run(void *argument)
{
    struct capture *capture = argument;
    const struct capture_options *options = &capture->options;
    enum capture_end end;

    /* Where that is allowed, a busy workload cannot keep this thread from a filling ring. */
    setpriority(PRIO_PROCESS, gettid(), -20);

    while ((end = wait_for_work(capture)) == CAPTURE_RUNNING) {
        if (clock_now() >= options->delay_end) {
            samplers_end_delay(capture->samplers);
            capture->options.delay_end = TIME_NEVER;
        }
        if (capture->backlog.bytes < options->backlog_limit + BACKLOG_RESERVE)
            empty_rings(capture, clock_now() - CAPTURE_LAG);
        if (capture->backlog.bytes > options->backlog_limit)
            options->alert(options->context);
    }
    samplers_stop(capture->samplers);
    capture->end_time = clock_now();
    capture->end = end;
    if (options->settle)
        options->settle();
    empty_rings(capture, TIME_NEVER);
    options->alert(options->context);
    return NULL;
}

static int watch(struct capture *capture, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

    return epoll_ctl(capture->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static int watch_everything(struct capture *capture)
{
    int workload_fd = capture->options.workload_fd;

    capture->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    capture->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (watch(capture, capture->wake_fd) || (workload_fd >= 0 && watch(capture, workload_fd)) ||
        call_ring_watch(capture->options.calls, capture->epoll_fd))
        return -1;
    /* Each of them, because the one that a ring was mapped from falls silent with its thread. */
    array_each (descriptor, &samplers_tracking(capture->samplers)->carrier->descriptors) {
        if (watch(capture, descriptor->fd))
            return -1;
        capture->live_descriptors++;
    }
    return 0;
}

struct capture *capture_start(struct samplers *samplers, const struct capture_options *options)
{
    struct capture *capture = xzalloc(sizeof(*capture));

    capture->samplers = samplers;
    capture->options = *options;
    capture->epoll_fd = capture->wake_fd = -1;
    table_each (slot, &options->events->by_id) {
        if (((const struct event *)slot->value)->unwound_registers)
            table_put(&capture->trimmed, slot->key, slot->value);
    }
    if (backlog_init(&capture->backlog) || watch_everything(capture))
        fail_errno("cannot watch the rings");
    else
        capture->has_thread = thread_start(&capture->thread, "hookperf-rings", run, capture) == 0;
    if (!capture->has_thread) {
        capture_free(capture);
        return NULL;
    }
    return capture;
}

void capture_free(struct capture *capture)
{
    if (!capture)
        return;
    if (capture->has_thread) {
        capture_stop(capture);
        pthread_join(capture->thread, NULL);
    }
    table_free(&capture->trimmed);
    stamps_free(&capture->stamps);
    backlog_destroy(&capture->backlog);
    close_indirect(&capture->epoll_fd);
    close_indirect(&capture->wake_fd);
    free(capture);
}

struct chunk *capture_take(struct capture *capture)
{
    return backlog_take(&capture->backlog);
}

int capture_ready_fd(const struct capture *capture)
{
    return capture->backlog.ready_fd;
}

size_t capture_backlog(const struct capture *capture)
{
    return capture->backlog.bytes;
}

void capture_hurry(struct capture *capture)
{
    eventfd_write(capture->wake_fd, 1);
}

void capture_stop(struct capture *capture)
{
    capture->stop_requested = true;
    capture_hurry(capture);
}

enum capture_end capture_end(const struct capture *capture)
{
    return capture->end;
}

uint64_t capture_end_time(const struct capture *capture)
{
    return capture->end_time;
}
