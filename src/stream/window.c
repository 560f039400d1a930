#include "stream/window.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "stream/encode.h"

#define BLOCK_SIZE (128 << 10)

struct block {
    struct block *next;
    size_t start; /* what lies before it has expired */
    size_t end;
    char bytes[BLOCK_SIZE];
};

struct window {
    const struct event_set *events;
    struct extent extent;
    struct tasks *before;
    struct block *oldest, *newest;
    uint64_t size;
    uint64_t expired_until; /* the time of the last record to go */
    bool told_of_limit;
};

int extent_parse(const char *text, struct extent *extent)
{
    bool is_size = strpbrk(text, "BKMGbkg");

    *extent = (struct extent){0};
    if (is_size ? parse_size(text, &extent->size) : parse_time(text, &extent->time))
        return fail("'%s' is neither a time nor a size; write it like 10s, 5m or 64M", text);
    return 0;
}

struct window *window_new(const struct event_set *events, struct dso_set *dsos)
{
    struct window *window = xzalloc(sizeof(*window));

    window->events = events;
    window->before = tasks_new(dsos);
    return window;
}

static void drop_oldest(struct window *window)
{
    struct block *block = window->oldest;

    window->oldest = block->next;
    if (!window->oldest)
        window->newest = NULL;
    free(block);
}

void window_free(struct window *window)
{
    if (!window)
        return;
    while (window->oldest)
        drop_oldest(window);
    tasks_free(window->before);
    free(window);
}

void window_resize(struct window *window, struct extent extent)
{
    window->extent = extent;
}

static bool has_expired(struct window *window, const struct record *record, uint64_t now)
{
    const struct extent *extent = &window->extent;

    if (extent->size)
        return window->size > extent->size;
    if (record_time(window->events, record) < now - MIN(now, extent->time))
        return true;
    if (window->size > WINDOW_SIZE_MOST && !window->told_of_limit) {
        log_notice("the window is cut short at %s; to hold more, give it as a size",
                   format_size(WINDOW_SIZE_MOST).text);
        window->told_of_limit = true;
    }
    return window->size > WINDOW_SIZE_MOST;
}

static void expire(struct window *window, uint64_t now)
{
    for (struct block *block; (block = window->oldest); drop_oldest(window)) {
        while (block->start < block->end) {
            const struct record *record = (const void *)(block->bytes + block->start);

            if (!has_expired(window, record, now))
                return;
            if (record->type != PERF_RECORD_SAMPLE)
                tasks_apply(window->before, record);
            window->expired_until = record_time(window->events, record);
            block->start += record->size;
            window->size -= record->size;
        }
    }
}

static void add_block(struct window *window)
{
    struct block *block = xrealloc(NULL, sizeof(*block));

    block->next = NULL;
    block->start = block->end = 0;
    *(window->newest ? &window->newest->next : &window->oldest) = block;
    window->newest = block;
}

void window_append(struct window *window, const void *records, size_t size)
{
    record_each (record, records, size) {
        if (!window->newest || window->newest->end + record->size > BLOCK_SIZE) {
            expire(window, record_time(window->events, record));
            add_block(window);
        }
        memcpy(window->newest->bytes + window->newest->end, record, record->size);
        window->newest->end += record->size;
        window->size += record->size;
    }
}

void window_read(struct window *window, uint64_t now, window_reader *read, void *context)
{
    AUTO_BUFFER struct buffer earlier = {0};

    expire(window, now);
    restate_tasks(&(struct encoder){.out = &earlier, .event = window->events->list.items[0]},
                  window->before);
    read(context, earlier.bytes, earlier.size);
    for (const struct block *block = window->oldest; block; block = block->next)
        read(context, block->bytes + block->start, block->end - block->start);
}

uint64_t window_start(const struct window *window, uint64_t now)
{
    uint64_t span = window->extent.time;

    return MAX(window->expired_until, span ? now - MIN(now, span) : 0);
}
