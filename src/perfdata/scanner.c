#include "perfdata/scanner.h"

#include <inttypes.h>
#include <string.h>

#include "stream/decode.h"
#include "stream/saved.h"

/* Takes records out of a chunk, in place. */
struct sieve {
    struct chunk *chunk; /* its size is that of the records kept before `start` */
    size_t start;        /* of the latest records, which are all kept */
    size_t at;
    size_t size;
};

static void sieve_drop(struct sieve *sieve, size_t size)
{
    struct chunk *chunk = sieve->chunk;

    if (chunk->size != sieve->start)
        memmove(chunk->bytes + chunk->size, chunk->bytes + sieve->start, sieve->at - sieve->start);
    chunk->size += sieve->at - sieve->start;
    sieve->start = sieve->at += size;
}

static inline const struct record *sieve_peek(const struct sieve *sieve)
{
    return record_within(sieve->chunk->bytes, sieve->at, sieve->size);
}

static struct sieve sieve_new(void)
{
    struct sieve sieve = {.chunk = chunk_new(BLOCK_SIZE)};

    sieve.chunk->size = 0;
    return sieve;
}

static void sieve_finish(struct sieve *sieve, struct block *block)
{
    sieve_drop(sieve, 0);
    block->chunk = sieve->chunk;
    block->chunk->rank = block->rank;
    block->chunk->previous_time = block->previous_time;
    block->chunk->is_sorted = block->is_sorted;
    if (block->chunk->size < BLOCK_SIZE / 2)
        block->chunk = xrealloc(block->chunk, sizeof(struct chunk) + block->chunk->size);
}

static inline bool is_of_stream(const struct event_set *events, const struct record *record)
{
    /* Since 6.1 perf ends with totals, which have no time and repeat what LOST records said. */
    if (record->type == PERF_RECORD_LOST_SAMPLES)
        return !(record->misc & MISC_LOST_SAMPLES_BPF) && record_time(events, record);
    /* The notes that a file starts with are a part of its description. */
    if (record_is_saved(record))
        return record->misc != HP_SAVED_NOTES || record_time(events, record);
    return record->type >= PERF_RECORD_MMAP && record->type <= RECORD_CALLCHAIN_DEFERRED;
}

void scanner_close(struct scanner *scanner)
{
    inflater_free(scanner->inflater);
}

static uint64_t offset_of(const struct scanner *scanner, const struct block *block, size_t at)
{
    return scanner->inflater ? inflater_offset(scanner->inflater) : block->offset + at;
}

/* Takes the records that are handed on, up to the first that is not, or that is damaged. */
static int take_kernel_records(struct scanner *scanner, struct sieve *sieve, struct block *block)
{
    const struct event_set *events = scanner->description->events;
    const struct record *record;

    while ((record = sieve_peek(sieve)) && record->size >= sizeof(*record) &&
           is_of_stream(events, record)) {
        if (record_check(events, record))
            return -1;

        uint64_t time = record_place(events, record, scanner->previous_time);

        if (time < scanner->previous_time && block->earliest != UINT64_MAX)
            block->is_sorted = false;
        block->earliest = MIN(block->earliest, time);
        if (time && (!scanner->first_time || time < scanner->first_time))
            scanner->first_time = time;
        scanner->has_samples |= record->type == PERF_RECORD_SAMPLE;
        if (record->type == PERF_RECORD_LOST)
            scanner->lost += ((const struct lost_record *)record)->count;
        sieve->at += record->size;
        /* Later samples change none of the above, and are nearly all that a file holds. */
        if (time && scanner->has_samples)
            sieve->at += samples_check(events, sieve->chunk->bytes + sieve->at,
                                       sieve->size - sieve->at, &time);
        scanner->previous_time = time;
        scanner->last_time = MAX(scanner->last_time, time);
    }
    return 0;
}

static int take_other_record(struct scanner *scanner, const struct record *record, uint64_t offset)
{
    const struct input_watcher *watcher = &scanner->input->watcher;

    if (record->size < sizeof(*record))
        return fail("a record claims a size of %u bytes", record->size);
    if (scanner->inflater && (record_is_compressed(record) || record_payload_size(record)))
        return fail("a record of type %u is among compressed ones", record->type);
    if (record->type == RECORD_HEADER_ATTR &&
        (scanner->has_samples || scanner->description->complete))
        return fail("an event is described after the recording has begun");
    if (record->type == RECORD_HEADER_BUILD_ID && watcher->before_describing)
        watcher->before_describing(watcher->context);
    switch (record->type) {
    case RECORD_FINISHED_ROUND:
        /* A round empties each ring once, so what comes after it is later than the one before. */
        scanner->horizon = MAX(scanner->horizon, scanner->round_time);
        scanner->round_time = scanner->last_time;
        return 0;
    case PERF_RECORD_LOST_SAMPLES:
        if (record_check(scanner->description->events, record))
            return -1;
        if (!(record->misc & MISC_LOST_SAMPLES_BPF))
            scanner->lost_in_all += ((const struct lost_samples_record *)record)->count;
        return 0;
    case RECORD_AUXTRACE_INFO:
        scanner->has_trace = true;
        return 0;
    default:
        return description_take_record(scanner->description, record, offset);
    }
}

static void end_at(struct scanner *scanner, uint64_t offset, bool torn)
{
    scanner->ended = true;
    scanner->torn = torn;
    scanner->offset = offset;
}

/* Turns the current message into the scanner's failure, unless a killed recorder explains it. */
static int end_at_damage(struct scanner *scanner, uint64_t offset)
{
    bool is_last_write =
        scanner->layout.condition == FILE_UNFINISHED && scanner->input->size - offset <= BLOCK_SIZE;

    end_at(scanner, offset, true);
    return is_last_write ? 0 : input_fail_damaged(scanner->input, offset);
}

static int end_inside_record(struct scanner *scanner, uint64_t offset)
{
    const struct layout *layout = &scanner->layout;

    if (layout->is_pipe || layout->condition == FILE_UNFINISHED ||
        layout->condition == FILE_CUT_IN_DATA || scanner->input->abandoned) {
        end_at(scanner, offset, true);
        return 0;
    }
    fail("a record runs past the end of the data");
    return end_at_damage(scanner, offset);
}

static int take_payload(struct scanner *scanner, uint32_t type, uint64_t size, uint64_t offset)
{
    AUTO_BUFFER struct buffer formats = {0};
    long result;

    if (type != RECORD_HEADER_TRACING_DATA || scanner->description->complete) {
        result = input_skip(scanner->input, size);
        return result ? (int)MIN(result, 0) : end_inside_record(scanner, offset);
    }
    if (size > SECTION_SIZE_LIMIT) {
        fail("the tracepoint formats take more than the limit of %d MiB", SECTION_SIZE_LIMIT >> 20);
        return end_at_damage(scanner, offset);
    }
    result = input_read(scanner->input, buffer_extend(&formats, size), size);
    if (result < (long)size)
        return result < 0 ? -1 : end_inside_record(scanner, offset);
    description_set_feature(scanner->description, FEATURE_TRACING_DATA, &formats, offset);
    return 0;
}

static void unread_rest(struct scanner *scanner, const struct sieve *sieve)
{
    if (!scanner->inflater)
        input_unread(scanner->input, sieve->chunk->bytes + sieve->at, sieve->size - sieve->at);
}

static int take_records(struct scanner *scanner, struct sieve *sieve, struct block *block)
{
    for (;;) {
        if (take_kernel_records(scanner, sieve, block))
            return end_at_damage(scanner, offset_of(scanner, block, sieve->at));

        const struct record *record = sieve_peek(sieve);
        uint64_t offset = offset_of(scanner, block, sieve->at);

        if (!record) {
            unread_rest(scanner, sieve);
            return 0;
        }
        if (take_other_record(scanner, record, offset))
            return end_at_damage(scanner, offset);
        if (record_is_compressed(record)) {
            unread_rest(scanner, sieve);
            scanner->inflater = inflater_new(scanner->input);
            return scanner->inflater ? 0 : -1;
        }

        uint32_t type = record->type;
        uint64_t payload_size = record_payload_size(record);

        sieve_drop(sieve, record->size);
        if (payload_size) {
            unread_rest(scanner, sieve);
            return take_payload(scanner, type, payload_size, offset);
        }
    }
}

static int scan(struct scanner *scanner, struct sieve *sieve, struct block *block)
{
    struct inflater *inflater = scanner->inflater;
    long size = inflater ? inflater_read(inflater, sieve->chunk->bytes, BLOCK_SIZE)
                         : input_read_records(scanner->input, sieve->chunk->bytes, BLOCK_SIZE);

    if (size < 0)
        return -1;
    sieve->size = size;
    if (sieve_peek(sieve))
        return take_records(scanner, sieve, block);
    if (size || (inflater && inflater_is_torn(inflater)))
        return end_inside_record(scanner, offset_of(scanner, block, 0));
    end_at(scanner, scanner->input->position, false);
    return 0;
}

int scanner_next(struct scanner *scanner, struct block *block)
{
    struct sieve sieve = sieve_new();
    bool can_reload = scanner->input->seekable && !scanner->inflater;

    *block = (struct block){
        .earliest = UINT64_MAX,
        .rank = ++scanner->blocks,
        .previous_time = scanner->previous_time,
        .is_sorted = true,
        .offset = scanner->input->position,
    };

    int result = scan(scanner, &sieve, block);

    scanner->ended |= result != 0;
    if (scanner->description->by_hookperf) /* which writes in time order */
        scanner->horizon = scanner->last_time;
    block->size = can_reload ? sieve.at : 0;
    sieve_finish(&sieve, block);
    if (!block->chunk->size) {
        free(block->chunk);
        block->chunk = NULL;
    }
    return result;
}

int scanner_reload(struct scanner *scanner, struct block *block)
{
    struct sieve sieve = sieve_new();
    long size = input_read_at(scanner->input, block->offset, sieve.chunk->bytes, block->size);
    const struct record *record;

    sieve.size = MAX(size, 0);
    while ((record = sieve_peek(&sieve)) && record->size >= sizeof(*record)) {
        if (is_of_stream(scanner->description->events, record))
            sieve.at += record->size;
        else
            sieve_drop(&sieve, record->size);
    }
    sieve_finish(&sieve, block);
    if (size >= 0 && sieve.at < block->size)
        return fail("%s changed at offset %" PRIu64 " while it was being read; try again",
                    scanner->input->name, block->offset + sieve.at);
    return size < 0 ? -1 : 0;
}
