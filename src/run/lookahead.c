#include "run/lookahead.h"

#include <poll.h>

#include "stream/decode.h"

/* The capture thread answers at once, unless its backlog is full. */
#define LONGEST_WAIT (100 * MILLISECOND)
#define MOST_ANCESTORS 16

/* A new process, or else a new mapping. */
struct note {
    uint64_t time;
    int pid, parent;
    struct mapping mapping;
};

struct lookahead {
    struct capture *capture;
    const struct event_set *events;
    const struct tasks *tasks;
    struct chunk *first, *last; /* taken early */
    size_t bytes;
    uint64_t captured_horizon, fed_horizon;
    ARRAY(struct note) notes;
    struct table stacks; /* copies of the stack records that have not been fed, by their ids */
    struct space *found;
};

struct lookahead *lookahead_new(struct capture *capture, const struct event_set *events,
                                const struct tasks *tasks)
{
    struct lookahead *lookahead = xzalloc(sizeof(*lookahead));

    *lookahead = (struct lookahead){.capture = capture, .events = events, .tasks = tasks};
    return lookahead;
}

void lookahead_free(struct lookahead *lookahead)
{
    for (struct chunk *chunk = lookahead->first, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    array_free(&lookahead->notes);
    table_free_values(&lookahead->stacks);
    if (lookahead->found)
        space_release(lookahead->found);
    free(lookahead);
}

static void keep_stack(struct lookahead *lookahead, const struct hp_stack_record *stack)
{
    if (!table_get(&lookahead->stacks, stack->id))
        table_put(&lookahead->stacks, stack->id,
                  memcpy(xzalloc(sizeof(*stack)), stack, sizeof(*stack)));
}

static void take_notes(struct lookahead *lookahead, const struct chunk *chunk)
{
    const struct record *end = (const void *)(chunk->bytes + chunk->size);

    for (const struct record *at = (const void *)chunk->bytes; at < end; at = record_after(at)) {
        const struct task_record *fork = (const void *)at;
        struct note note = {0};

        if (at->type == HP_RECORD_STACK)
            keep_stack(lookahead, (const void *)at);
        if (at->type == PERF_RECORD_FORK && fork->pid == fork->tid)
            note = (struct note){.pid = fork->pid, .parent = fork->ppid};
        else if (at->type == PERF_RECORD_MMAP2 &&
                 tasks_mapping(lookahead->tasks, at, &note.mapping))
            note.pid = ((const struct mmap2_record *)at)->pid;
        else
            continue;
        note.time = record_time(lookahead->events, at);
        array_push(&lookahead->notes, note);
    }
}

static struct chunk *take_captured(struct lookahead *lookahead, bool keep_notes)
{
    struct chunk *chunk = capture_take(lookahead->capture);

    if (!chunk)
        return NULL;
    chunk->next = NULL;
    lookahead->captured_horizon = chunk->horizon;
    if (keep_notes)
        take_notes(lookahead, chunk);
    return chunk;
}

static void forget_what_was_fed(struct lookahead *lookahead)
{
    size_t kept = 0;

    array_each (note, &lookahead->notes) {
        if (note->time > lookahead->fed_horizon)
            lookahead->notes.items[kept++] = *note;
    }
    lookahead->notes.count = kept;

    struct table stacks = lookahead->stacks;
    lookahead->stacks = (struct table){0};
    table_each (slot, &stacks) {
        if (((const struct hp_stack_record *)slot->value)->time > lookahead->fed_horizon)
            table_put(&lookahead->stacks, slot->key, slot->value);
        else
            free(slot->value);
    }
    table_free(&stacks);
}

struct chunk *lookahead_take(struct lookahead *lookahead, bool keep_notes)
{
    struct chunk *chunk = lookahead->first;

    forget_what_was_fed(lookahead);
    if (chunk) {
        lookahead->first = chunk->next;
        lookahead->bytes -= chunk->size;
    } else {
        chunk = take_captured(lookahead, keep_notes);
    }
    if (chunk)
        lookahead->fed_horizon = chunk->horizon;
    return chunk;
}

size_t lookahead_backlog(const struct lookahead *lookahead)
{
    return lookahead->bytes + capture_backlog(lookahead->capture);
}

void lookahead_refresh(struct lookahead *lookahead)
{
    struct pollfd ready = {.fd = capture_ready_fd(lookahead->capture), .events = POLLIN};
    uint64_t now = clock_now();

    capture_hurry(lookahead->capture);
    while (lookahead->captured_horizon < now - CAPTURE_LAG) {
        struct chunk *chunk = take_captured(lookahead, true);

        if (chunk) {
            *(lookahead->first ? &lookahead->last->next : &lookahead->first) = chunk;
            lookahead->last = chunk;
            lookahead->bytes += chunk->size;
        } else if (poll(&ready, 1, clock_milliseconds_until(now + LONGEST_WAIT)) == 0) {
            return;
        }
    }
}

static const struct space *space_of(struct lookahead *lookahead, const struct note *note)
{
    if (lookahead->found)
        space_release(lookahead->found);
    lookahead->found = space_new(NULL);
    lookahead->found->process.pid = note->pid;
    space_map(lookahead->found, note->mapping);
    return lookahead->found;
}

const struct hp_stack_record *lookahead_find_stack(const struct lookahead *lookahead, uint64_t id)
{
    return table_get(&lookahead->stacks, id);
}

const struct space *lookahead_find(struct lookahead *lookahead, int pid, uint64_t address)
{
    for (int generation = 0; generation < MOST_ANCESTORS; generation++) {
        const struct note *latest = NULL;
        int parent = 0;

        array_each (note, &lookahead->notes) {
            if (note->pid != pid)
                continue;
            parent = note->parent ?: parent;
            if (address >= note->mapping.start && address < note->mapping.end &&
                (!latest || note->time > latest->time))
                latest = note;
        }
        if (latest)
            return space_of(lookahead, latest);
        if (!parent)
            break;

        const struct space *inherited = tasks_space(lookahead->tasks, parent);
        if (space_find(inherited, address))
            return inherited;
        pid = parent;
    }
    return NULL;
}
