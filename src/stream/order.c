#include "stream/order.h"

#include <string.h>

#include "base/heap.h"
#include "stream/decode.h"

struct stretch {
    uint64_t time; /* the place of `next` */
    uint64_t sequence;
    const struct record *next;
    const struct record *end;
    struct chunk *chunk;
};

struct order {
    const struct event_set *events;
    ARRAY(struct stretch) heap;
    uint64_t stretches_made;
    uint64_t last_pushed_time;
    size_t held; /* bytes, in the chunks that have records left */
    struct chunk *spent;
    uint64_t forced_time; /* of the latest record that ORDER_LIMIT has let go */
    bool is_broken;
};

struct chunk *chunk_new(size_t size)
{
    struct chunk *chunk = xrealloc(NULL, sizeof(*chunk) + size);

    *chunk = (struct chunk){.size = size};
    return chunk;
}

struct chunk *chunk_from(const void *records, size_t size)
{
    struct chunk *chunk = chunk_new(size);

    if (size)
        memcpy(chunk->bytes, records, size);
    return chunk;
}

struct order *order_new(const struct event_set *events)
{
    struct order *order = xzalloc(sizeof(*order));

    order->events = events;
    return order;
}

static inline bool precedes(const struct stretch *a, const struct stretch *b)
{
    if (__builtin_expect(a->time != b->time, true))
        return a->time < b->time;
    return a->chunk->rank != b->chunk->rank ? a->chunk->rank < b->chunk->rank
                                            : a->sequence < b->sequence;
}

static void add_stretch(struct order *order, struct stretch stretch)
{
    stretch.sequence = order->stretches_made++;
    stretch.chunk->open_stretches++;
    order->is_broken |= stretch.time < order->forced_time;
    heap_push(&order->heap, stretch, precedes);
}

void order_push(struct order *order, struct chunk *chunk)
{
    const struct record *record = (const struct record *)chunk->bytes;
    const struct record *end = (const struct record *)(chunk->bytes + chunk->size);
    uint64_t previous = chunk->rank ? chunk->previous_time : order->last_pushed_time;
    struct stretch stretch = {.next = record, .chunk = chunk};

    if (record == end) {
        free(chunk);
        return;
    }
    if (chunk->is_sorted)
        stretch.time = record_place(order->events, record, previous);
    for (; record < end && !chunk->is_sorted; record = record_after(record)) {
        uint64_t time = record_place(order->events, record, previous);

        if (time < previous && record != stretch.next) {
            stretch.end = record;
            add_stretch(order, stretch);
            stretch.next = record;
        }
        if (record == stretch.next)
            stretch.time = time;
        previous = time;
    }
    stretch.end = end;
    add_stretch(order, stretch);
    order->last_pushed_time = previous;
    order->held += chunk->size;
}

static void finish_first(struct order *order)
{
    struct chunk *chunk = order->heap.items[0].chunk;

    if (--chunk->open_stretches == 0) {
        order->held -= chunk->size;
        chunk->next = order->spent;
        order->spent = chunk;
    }
    heap_remove_first(&order->heap, precedes);
}

void order_skip(struct order *order, const struct record *next)
{
    struct stretch *stretch = &order->heap.items[0];

    stretch->next = next;
    if (next == stretch->end) {
        finish_first(order);
    } else {
        stretch->time = record_place(order->events, next, stretch->time);
        heap_update_first(&order->heap, precedes);
    }
}

const struct record *order_pop(struct order *order, uint64_t horizon)
{
    if (!order->heap.count)
        return NULL;

    const struct stretch *first = &order->heap.items[0];
    const struct record *record = first->next;

    if (first->time > horizon) {
        if (order->held < ORDER_LIMIT)
            return NULL;
        order->forced_time = MAX(order->forced_time, first->time);
    }
    order_skip(order, record_after(record));
    return record;
}

bool order_is_broken(const struct order *order)
{
    return order->is_broken;
}

struct span order_peek(const struct order *order, uint64_t horizon)
{
    const struct stretch *heap = order->heap.items;
    uint64_t latest = horizon;

    if (!order->heap.count || heap[0].time > horizon)
        return (struct span){0};
    for (size_t child = 1; child <= 2 && child < order->heap.count; child++) {
        if (heap[child].time == heap[0].time)
            return (struct span){0};
        latest = MIN(latest, heap[child].time - 1);
    }
    return (struct span){heap[0].next, heap[0].end, latest};
}

void order_release(struct order *order)
{
    while (order->spent) {
        struct chunk *chunk = order->spent;

        order->spent = chunk->next;
        free(chunk);
    }
}

void order_free(struct order *order)
{
    while (order->heap.count)
        finish_first(order);
    order_release(order);
    array_free(&order->heap);
    free(order);
}
