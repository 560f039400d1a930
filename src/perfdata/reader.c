#include "perfdata/reader.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/log.h"
#include "perfdata/scanner.h"

/* Past this, a block that waits is read a second time instead of being kept. */
#define KEPT_BY_CHOICE (2 << 20)
/* Blocks from a pipe or from zstd have to be kept. Past this, the earliest goes on unasked. */
#define KEPT_LIMIT (256 << 20)

struct reader {
    struct input input;
    struct description description;
    struct scanner scanner;
    ARRAY(struct block) waiting; /* a heap, with the earliest first */
    size_t kept;                 /* bytes of the waiting blocks: in memory */
    uint64_t unsent;             /* and in the input */
    _Atomic uint64_t progress;
    uint64_t origin;
    uint64_t horizon; /* of the last chunk */
    bool hit_limit;   /* by KEPT_LIMIT */
    bool disordered;  /* as a result */
    char *failure;
};

static bool precedes(const struct block *a, const struct block *b)
{
    return a->earliest != b->earliest ? a->earliest < b->earliest : a->rank < b->rank;
}

static size_t weight(const struct block *block)
{
    return block->chunk ? sizeof(*block) + sizeof(*block->chunk) + block->chunk->size : 0;
}

static void note_progress(struct reader *reader)
{
    atomic_store_explicit(&reader->progress, reader->input.position - reader->unsent,
                          memory_order_relaxed);
}

static void add_waiting(struct reader *reader, struct block block)
{
    heap_push(&reader->waiting, block, precedes);
    reader->kept += weight(&block);
    reader->unsent += block.size;
    note_progress(reader);
}

static struct block take_earliest(struct reader *reader)
{
    struct block earliest = reader->waiting.items[0];

    heap_remove_first(&reader->waiting, precedes);
    reader->kept -= weight(&earliest);
    reader->unsent -= earliest.size;
    note_progress(reader);
    return earliest;
}

static void note_failure(struct reader *reader)
{
    if (!reader->failure)
        reader->failure = xstrdup(failure_message());
    reader->scanner.ended = true;
}

static void scan_block(struct reader *reader)
{
    struct block block;

    if (scanner_next(&reader->scanner, &block))
        note_failure(reader);
    if (!block.chunk)
        return;
    if (block.size && reader->kept > KEPT_BY_CHOICE) {
        free(block.chunk);
        block.chunk = NULL;
    }
    reader->disordered |= reader->hit_limit && block.earliest < reader->horizon;
    add_waiting(reader, block);
}

static bool has_begun(const struct reader *reader)
{
    const struct scanner *scanner = &reader->scanner;

    if (scanner->ended || reader->kept > KEPT_LIMIT)
        return true;
    return scanner->first_time ? scanner->first_time <= scanner->horizon : scanner->has_samples;
}

static int complete_description(struct reader *reader)
{
    uint64_t offset;

    if (!reader->description.events->list.count)
        return reader->failure ? fail("%s", reader->failure)
                               : fail("%s describes no events before offset %" PRIu64
                                      ", so nothing in it can be read; copy or record it again",
                                      reader->input.name, reader->input.position);
    if (description_complete(&reader->description, &offset))
        return input_fail_damaged(&reader->input, offset);
    return 0;
}

static int begin(struct reader *reader)
{
    struct scanner *scanner = &reader->scanner;

    if (layout_read(&scanner->layout, &reader->input, &reader->description) ||
        (!scanner->layout.is_pipe && complete_description(reader)))
        return -1;
    while (!has_begun(reader))
        scan_block(reader);
    if (scanner->layout.is_pipe && complete_description(reader))
        return -1;
    reader->origin = reader->description.origin;
    if (!reader->origin || (scanner->first_time && scanner->first_time < reader->origin))
        reader->origin = scanner->first_time;
    return 0;
}

struct reader *reader_open(const char *path, struct event_set *events, struct dso_set *dsos,
                           struct input_watcher watcher)
{
    struct reader *reader = xzalloc(sizeof(*reader));

    reader->description = (struct description){.events = events, .dsos = dsos};
    reader->scanner = (struct scanner){&reader->input, .description = &reader->description};
    if (input_open(&reader->input, path, watcher) || begin(reader)) {
        reader_free(reader);
        return NULL;
    }
    return reader;
}

void reader_free(struct reader *reader)
{
    if (!reader)
        return;
    array_each (block, &reader->waiting)
        free(block->chunk);
    array_free(&reader->waiting);
    scanner_close(&reader->scanner);
    description_free(&reader->description);
    input_close(&reader->input);
    free(reader->failure);
    free(reader);
}

void reader_set_watcher(struct reader *reader, struct input_watcher watcher)
{
    reader->input.watcher = watcher;
}

static bool has_block_due(const struct reader *reader)
{
    return reader->waiting.count &&
           (reader->scanner.ended || reader->waiting.items[0].earliest <= reader->scanner.horizon);
}

/* Nothing that has not been handed over is from this time or before, as far as can be known. */
static uint64_t next_horizon(const struct reader *reader, bool hurry)
{
    const struct scanner *scanner = &reader->scanner;
    uint64_t scanned = MIN(hurry ? scanner->last_time : scanner->horizon, TIME_NEVER - 1);

    if (scanner->ended)
        scanned = TIME_NEVER;
    if (!reader->waiting.count)
        return scanned;
    return MIN(scanned, MAX(reader->waiting.items[0].earliest, 1) - 1);
}

struct chunk *reader_next(struct reader *reader)
{
    struct block block = {0};

    /* A pipe's next block may be long in coming, so a new horizon does not wait for it. */
    while (!reader->scanner.ended && !has_block_due(reader) && reader->kept <= KEPT_LIMIT &&
           (reader->input.seekable || next_horizon(reader, false) <= reader->horizon))
        scan_block(reader);

    bool hurry = !has_block_due(reader) && reader->kept > KEPT_LIMIT;
    if (hurry || has_block_due(reader)) {
        block = take_earliest(reader);
        if (!block.chunk && scanner_reload(&reader->scanner, &block))
            note_failure(reader);
    }

    struct chunk *chunk = block.chunk ?: chunk_new(0);
    reader->hit_limit |= hurry;
    reader->horizon = chunk->horizon = next_horizon(reader, hurry);
    return chunk;
}

static void warn_of_gaps(const struct reader *reader)
{
    const struct scanner *scanner = &reader->scanner;
    const char *name = reader->input.name;
    const char *lack = "";

    if (reader->description.lacks_formats)
        lack = "; event names, build ids and tracepoint fields may be missing";
    else if (scanner->layout.lacks_features)
        lack = "; event names and build ids may be missing";
    if (scanner->layout.condition == FILE_UNFINISHED)
        log_error("%s was not finished by its recorder; it has whole records up to offset %" PRIu64
                  "%s",
                  name, scanner->offset, lack);
    else if (scanner->layout.condition == FILE_CUT_IN_TRAILER)
        log_error("%s is truncated after its last record%s", name, lack);
    else if (scanner->layout.condition == FILE_CUT_IN_DATA || scanner->torn)
        log_error("%s is truncated; it has whole records up to offset %" PRIu64 "%s", name,
                  scanner->offset, lack);
    else if (reader->description.lacks_formats)
        log_error("%s lacks the formats of its tracepoints, so they have no fields", name);
}

int reader_finish(struct reader *reader)
{
    if (reader->disordered)
        log_error("some records of %s came out of time order: sorting them takes more than %d MiB",
                  reader->input.name, KEPT_LIMIT >> 20);
    if (reader->scanner.has_trace)
        log_notice("%s also holds a hardware trace, which only perf decodes", reader->input.name);
    if (reader->failure)
        return fail("%s", reader->failure);
    warn_of_gaps(reader);
    return 0;
}

struct description *reader_description(struct reader *reader)
{
    return &reader->description;
}

const struct input *reader_input(const struct reader *reader)
{
    return &reader->input;
}

uint64_t reader_origin(const struct reader *reader)
{
    return reader->origin;
}

uint64_t reader_end_time(const struct reader *reader)
{
    const struct scanner *scanner = &reader->scanner;
    bool has_all = !reader->failure && scanner->layout.condition != FILE_CUT_IN_DATA;

    return MAX(MAX(scanner->last_time, reader->origin), has_all ? reader->description.end_time : 0);
}

uint64_t reader_untold_losses(const struct reader *reader)
{
    const struct scanner *scanner = &reader->scanner;

    return scanner->lost_in_all - MIN(scanner->lost, scanner->lost_in_all);
}

uint64_t reader_progress(const struct reader *reader)
{
    return reader->progress;
}
