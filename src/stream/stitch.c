#include "stream/stitch.h"

#include <string.h>

#include "stream/decode.h"

/* A thread waits under one cookie at a time. More than a few, and their frames were lost. */
#define WAITS_PER_THREAD 8
#define RECENT_THREADS 512

struct user_stack {
    size_t users;
    int32_t tid;
    uint64_t cookie;
    size_t count;
    uint64_t frames[];
};

/* A copy of a record. */
struct held {
    struct held *next;
    struct held *same_wait;
    struct user_stack *stack; /* NULL unless its frames have come */
    uint64_t time;
    int32_t tid;
    bool deferred; /* a sample whose chain ends in a cookie */
    bool waiting;
    char bytes[];
};

/* The samples of one thread that wait under one cookie, oldest first. */
struct wait {
    uint64_t cookie;
    struct held *first, *last;
};

struct thread {
    struct wait waits[WAITS_PER_THREAD]; /* oldest first */
    int count;
};

struct stitch {
    const struct event_set *events;
    struct order *order;
    struct held *first, *last;
    struct held *spent;
    struct table threads; /* those that wait, by tid */
    /* The kernel sends frames once, and may take more samples on its way out. By tid, hashed. */
    struct user_stack *recent[RECENT_THREADS];
    uint64_t now;
    size_t memory;
};

struct stitch *stitch_new(const struct event_set *events, struct order *order)
{
    struct stitch *stitch = xzalloc(sizeof(*stitch));

    stitch->events = events;
    stitch->order = order;
    return stitch;
}

static const struct record *record_of(const struct held *held)
{
    return (const struct record *)held->bytes;
}

static size_t stack_size(size_t frames)
{
    return sizeof(struct user_stack) + frames * sizeof(uint64_t);
}

static void stack_release(struct stitch *stitch, struct user_stack *stack)
{
    if (!stack || --stack->users)
        return;
    stitch->memory -= stack_size(stack->count);
    free(stack);
}

static struct user_stack **recent_slot(struct stitch *stitch, int32_t tid)
{
    return &stitch->recent[(uint32_t)tid % RECENT_THREADS];
}

/* Ends the wait of its oldest sample. `stack` may be NULL. */
static void end_first(struct wait *wait, struct user_stack *stack)
{
    struct held *held = wait->first;

    wait->first = held->same_wait;
    held->waiting = false;
    held->stack = stack;
    if (stack)
        stack->users++;
}

static void give_up(struct wait *wait)
{
    while (wait->first)
        end_first(wait, NULL);
}

static void remove_empty_waits(struct thread *thread)
{
    int kept = 0;

    for (int i = 0; i < thread->count; i++) {
        if (thread->waits[i].first)
            thread->waits[kept++] = thread->waits[i];
    }
    thread->count = kept;
}

static struct thread *find_thread(const struct stitch *stitch, int32_t tid)
{
    return table_get(&stitch->threads, (uint32_t)tid);
}

static void forget_if_idle(struct stitch *stitch, struct thread *thread, int32_t tid)
{
    remove_empty_waits(thread);
    if (thread->count)
        return;
    table_remove(&stitch->threads, (uint32_t)tid);
    stitch->memory -= sizeof(*thread);
    free(thread);
}

static struct wait *find_wait(struct thread *thread, uint64_t cookie)
{
    for (int i = 0; thread && i < thread->count; i++) {
        if (thread->waits[i].cookie == cookie)
            return &thread->waits[i];
    }
    return NULL;
}

static void begin_wait(struct stitch *stitch, struct held *held, uint64_t cookie)
{
    struct thread *thread = find_thread(stitch, held->tid);
    struct wait *wait = find_wait(thread, cookie);

    held->waiting = true;
    if (wait) {
        wait->last = wait->last->same_wait = held;
        return;
    }
    if (!thread) {
        thread = xzalloc(sizeof(*thread));
        table_put(&stitch->threads, (uint32_t)held->tid, thread);
        stitch->memory += sizeof(*thread);
    } else if (thread->count == WAITS_PER_THREAD) {
        give_up(&thread->waits[0]);
        remove_empty_waits(thread);
    }
    thread->waits[thread->count++] = (struct wait){cookie, held, held};
}

static void end_oldest_wait(struct stitch *stitch)
{
    const struct held *held = stitch->first;
    struct thread *thread = find_thread(stitch, held->tid);

    for (int i = 0; i < thread->count; i++) {
        if (thread->waits[i].first == held)
            end_first(&thread->waits[i], NULL);
    }
    forget_if_idle(stitch, thread, held->tid);
}

static void abandon_thread(struct stitch *stitch, int32_t tid)
{
    struct thread *thread = find_thread(stitch, tid);

    if (!thread)
        return;
    for (int i = 0; i < thread->count; i++)
        give_up(&thread->waits[i]);
    forget_if_idle(stitch, thread, tid);
}

static bool is_overdue(const struct held *held, uint64_t now)
{
    return now > held->time && now - held->time > STITCH_WAIT;
}

static void take_frames(struct stitch *stitch, const struct deferred_record *record)
{
    int32_t tid = record_stamp(stitch->events, &record->header).tid;
    struct user_stack *stack = xrealloc(NULL, stack_size(record->count));
    struct thread *thread = find_thread(stitch, tid);
    struct wait *wait = find_wait(thread, record->cookie);

    *stack = (struct user_stack){1, tid, record->cookie, record->count};
    memcpy(stack->frames, record + 1, record->count * sizeof(uint64_t));
    stitch->memory += stack_size(stack->count);
    stack_release(stitch, *recent_slot(stitch, tid));
    *recent_slot(stitch, tid) = stack;
    if (!wait)
        return;
    while (wait->first)
        end_first(wait, is_overdue(wait->first, stitch->now) ? NULL : stack);
    forget_if_idle(stitch, thread, tid);
}

static struct held *held_new(size_t size)
{
    struct held *held = xrealloc(NULL, sizeof(*held) + size);

    *held = (struct held){0};
    return held;
}

static struct held *hold(struct stitch *stitch, const struct record *record)
{
    struct held *held = held_new(record->size);

    memcpy(held->bytes, record, record->size);
    held->time = stitch->now;
    *(stitch->first ? &stitch->last->next : &stitch->first) = held;
    stitch->last = held;
    stitch->memory += sizeof(*held) + record->size;
    return held;
}

/* Returns where the chain's marker is, with the cookie after it, or NULL if it has none. */
static const loose_u64 *find_marker(const struct stitch *stitch, const struct record *record,
                                    struct hp_sample *sample)
{
    const struct event *event = event_set_owner(stitch->events, record);

    if (!event || sample_decode(event, record, sample) || sample->chain_length < 2)
        return NULL;

    const loose_u64 *marker = (const loose_u64 *)sample->chain + sample->chain_length - 2;
    return *marker == CHAIN_USER_DEFERRED ? marker : NULL;
}

static bool hold_if_deferred(struct stitch *stitch, const struct record *record)
{
    struct hp_sample sample;
    const loose_u64 *marker = find_marker(stitch, record, &sample);

    if (!marker)
        return false;

    struct held *held = hold(stitch, record);
    struct user_stack *recent = *recent_slot(stitch, sample.tid);

    held->deferred = true;
    held->tid = sample.tid;
    if (recent && recent->tid == sample.tid && recent->cookie == marker[1]) {
        held->stack = recent;
        recent->users++;
    } else {
        begin_wait(stitch, held, marker[1]);
    }
    return true;
}

/* Returns whether the record is dealt with, or else may go straight on. */
static bool take(struct stitch *stitch, const struct record *record)
{
    uint64_t time = record_time(stitch->events, record);

    stitch->now = MAX(stitch->now, time);
    if (record->type == PERF_RECORD_SAMPLE) {
        if (hold_if_deferred(stitch, record))
            return true;
    } else if (record->type == RECORD_CALLCHAIN_DEFERRED) {
        if (record_check(stitch->events, record) == 0)
            take_frames(stitch, (const void *)record);
        return true;
    } else if (record->type == PERF_RECORD_EXIT ||
               (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))) {
        /* After an exec, the frames that come are those of the new program. */
        abandon_thread(stitch, record_stamp(stitch->events, record).tid);
    }
    return stitch->first && hold(stitch, record);
}

/* A copy of the sample, with its user frames in place of the marker and the cookie. */
static struct held *join(const struct stitch *stitch, const struct held *held)
{
    const struct record *record = record_of(held);
    struct hp_sample sample = {0};
    const char *marker = (const char *)find_marker(stitch, record, &sample);
    const char *tail = marker + 2 * sizeof(uint64_t);
    /* Without its frames, a sample from user space still knows the first of them. */
    const uint64_t *frames = held->stack ? held->stack->frames : &sample.ip;
    size_t wanted = held->stack ? held->stack->count : !sample.kernel && sample.ip;
    size_t count = MIN(wanted, (UINT16_MAX - record->size) / sizeof(uint64_t));
    bool is_whole = held->stack && count && count == wanted;
    size_t words = (count ? 1 + count : 0) + !is_whole;
    size_t size = record->size - 2 * sizeof(uint64_t) + words * sizeof(uint64_t);
    struct held *joined = held_new(size);
    loose_u64 *out = mempcpy(joined->bytes, record, marker - held->bytes);

    if (count) {
        *out++ = PERF_CONTEXT_USER;
        out = mempcpy(out, frames, count * sizeof(uint64_t));
    }
    if (!is_whole)
        *out++ = CHAIN_TRUNCATED;
    memcpy(out, tail, (const char *)record_after(record) - tail);

    loose_u64 *chain = (loose_u64 *)(joined->bytes + ((const char *)sample.chain - held->bytes));
    chain[-1] = out - chain;
    ((struct record *)joined->bytes)->size = size;
    return joined;
}

static const struct record *pop_first(struct stitch *stitch)
{
    struct held *held = stitch->first;

    if (held->waiting)
        end_oldest_wait(stitch);
    stitch->first = held->next;
    stitch->memory -= sizeof(*held) + record_of(held)->size;
    if (held->deferred) {
        struct held *joined = join(stitch, held);

        stack_release(stitch, held->stack);
        free(held);
        held = joined;
    }
    held->next = stitch->spent;
    stitch->spent = held;
    return record_of(held);
}

const struct record *stitch_pop(struct stitch *stitch, uint64_t horizon)
{
    for (;;) {
        const struct held *first = stitch->first;

        if (first &&
            (!first->waiting || is_overdue(first, stitch->now) || stitch->memory > STITCH_MEMORY))
            return pop_first(stitch);

        const struct record *record = order_pop(stitch->order, horizon);
        if (!record)
            return first && (horizon == TIME_NEVER || is_overdue(first, horizon))
                       ? pop_first(stitch)
                       : NULL;
        if (!take(stitch, record))
            return record;
    }
}

uint64_t stitch_horizon(const struct stitch *stitch, uint64_t horizon)
{
    return stitch->first ? MIN(horizon, stitch->first->time) : horizon;
}

void stitch_release(struct stitch *stitch)
{
    while (stitch->spent) {
        struct held *held = stitch->spent;

        stitch->spent = held->next;
        free(held);
    }
}

void stitch_free(struct stitch *stitch)
{
    while (stitch->first) {
        pop_first(stitch);
        stitch_release(stitch);
    }
    stitch_release(stitch);
    for (size_t i = 0; i < RECENT_THREADS; i++)
        stack_release(stitch, stitch->recent[i]);
    table_free(&stitch->threads);
    free(stitch);
}
