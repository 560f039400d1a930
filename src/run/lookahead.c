#include "run/lookahead.h"

#include <poll.h>

#include "stream/decode.h"
#include "stream/remapped_text.h"

/* The capture thread answers at once, unless its backlog is full. */
#define LONGEST_WAIT (100 * MILLISECOND)
#define MOST_ANCESTORS 16

/* A new process, an exec, or else a new mapping. */
struct note {
    uint64_t time;
    int pid, parent;
    bool is_exec;
    struct mapping mapping;
};

struct lookahead {
    struct capture *capture;
    const struct event_set *events;
    const struct tasks *tasks;
    struct chunk *first, *last; /* taken early */
    size_t bytes;
    uint64_t captured_horizon, fed_horizon;
    ARRAY(struct note) notes; /* in time order */
    void (*on_arrival)(void *context, const struct chunk *chunk);
    void *context;
    struct space *found;
};

struct lookahead *lookahead_new(struct capture *capture, const struct event_set *events,
                                const struct tasks *tasks,
                                void (*on_arrival)(void *context, const struct chunk *chunk),
                                void *context)
{
    struct lookahead *lookahead = xzalloc(sizeof(*lookahead));

    *lookahead = (struct lookahead){.capture = capture,
                                    .events = events,
                                    .tasks = tasks,
                                    .on_arrival = on_arrival,
                                    .context = context};
    return lookahead;
}

void lookahead_free(struct lookahead *lookahead)
{
    for (struct chunk *chunk = lookahead->first, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    array_free(&lookahead->notes);
    if (lookahead->found)
        space_release(lookahead->found);
    free(lookahead);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(((const struct note *)a)->time, ((const struct note *)b)->time);
}

static void take_notes(struct lookahead *lookahead, const struct chunk *chunk)
{
    size_t earlier = lookahead->notes.count;

    record_each (at, chunk->bytes, chunk->size) {
        const struct task_record *fork = (const void *)at;
        struct note note = {0};

        if (at->type == PERF_RECORD_FORK && fork->pid == fork->tid)
            note = (struct note){.pid = fork->pid, .parent = fork->ppid};
        else if (at->type == PERF_RECORD_COMM && (at->misc & PERF_RECORD_MISC_COMM_EXEC))
            note = (struct note){.pid = ((const struct comm_record *)at)->pid, .is_exec = true};
        else if (at->type == PERF_RECORD_MMAP2 &&
                 tasks_mapping(lookahead->tasks, at, &note.mapping))
            note.pid = ((const struct mmap2_record *)at)->pid;
        else
            continue;
        note.time = record_time(lookahead->events, at);
        array_push(&lookahead->notes, note);
    }
    if (lookahead->notes.count > earlier)
        array_sort(&lookahead->notes, compare_times);
}

static struct chunk *take_captured(struct lookahead *lookahead, bool keep_notes)
{
    struct chunk *chunk = capture_take(lookahead->capture);

    if (!chunk)
        return NULL;
    chunk->next = NULL;
    lookahead->captured_horizon = chunk->horizon;
    if (keep_notes) {
        take_notes(lookahead, chunk);
        lookahead->on_arrival(lookahead->context, chunk);
    }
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

static const struct space *keep_found(struct lookahead *lookahead, struct space *space)
{
    if (lookahead->found)
        space_release(lookahead->found);
    return lookahead->found = space;
}

static const struct space *space_of(struct lookahead *lookahead, const struct note *note)
{
    struct space *space = space_new(NULL);

    space->process.pid = note->pid;
    space_map(space, note->mapping);
    return keep_found(lookahead, space);
}

/* A new space, after the first `count` notes. NOLINTNEXTLINE(misc-no-recursion): by ancestors */
static struct space *space_after(const struct lookahead *lookahead, int pid, size_t count)
{
    const struct note *notes = lookahead->notes.items;
    size_t first = count;
    struct space *space;

    while (first && (notes[first - 1].pid != pid || notes[first - 1].mapping.dso))
        first--;
    if (!first) {
        const struct space *present = tasks_space(lookahead->tasks, pid);

        space = space_new(present);
        space->process = present ? present->process : space->process;
    } else if (notes[first - 1].is_exec) {
        space = space_new(NULL);
    } else {
        struct space *parent = space_after(lookahead, notes[first - 1].parent, first - 1);

        space = space_new(parent);
        space_release(parent);
    }
    space->process.pid = pid;
    for (size_t i = first; i < count; i++) {
        if (notes[i].pid == pid)
            space_map_keeping_text(space, notes[i].mapping);
    }
    return space;
}

const struct space *lookahead_space(struct lookahead *lookahead, int pid, uint64_t time)
{
    size_t count = lookahead->notes.count;

    while (count && lookahead->notes.items[count - 1].time > time)
        count--;
    return keep_found(lookahead, space_after(lookahead, pid, count));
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
