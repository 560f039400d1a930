#include "perfdata/inflater.h"

#include <string.h>
#include <zstd.h>

#include "base/memory.h"
#include "perfdata/format.h"
#include "stream/cursor.h"

#define RAW_SIZE (128 << 10)

struct inflater {
    struct input *input;
    ZSTD_DStream *stream;
    ZSTD_inBuffer payload;
    bool has_more; /* the stream may give more without another payload */
    bool torn;
    bool failed;       /* and the records before the failure have been handed over */
    uint64_t inflated; /* from the current payload */
    uint64_t offset;
    struct buffer partial; /* the start of a record that the next payload goes on with */
    size_t raw_at, raw_size;
    char raw[RAW_SIZE];
};

struct inflater *inflater_new(struct input *input)
{
    struct inflater *inflater = xzalloc(sizeof(*inflater));

    inflater->input = input;
    inflater->stream = ZSTD_createDStream();
    if (inflater->stream)
        return inflater;
    free(inflater);
    fail("there is no memory to decompress %s", input->name);
    return NULL;
}

void inflater_free(struct inflater *inflater)
{
    if (!inflater)
        return;
    ZSTD_freeDStream(inflater->stream);
    buffer_free(&inflater->partial);
    free(inflater);
}

static int fail_here(const struct inflater *inflater)
{
    return input_fail_damaged(inflater->input, inflater->offset);
}

/* Returns the size of the whole records that it added. There is room for more than the partial. */
static long inflate(struct inflater *inflater, char *records, size_t room)
{
    struct buffer *partial = &inflater->partial;
    ZSTD_outBuffer out = {records, room, partial->size};

    memcpy(records, buffer_text(partial), partial->size);

    size_t result = ZSTD_decompressStream(inflater->stream, &out, &inflater->payload);
    inflater->inflated += out.pos - partial->size;
    if (ZSTD_isError(result)) {
        fail("a compressed record cannot be read: %s", ZSTD_getErrorName(result));
        return fail_here(inflater);
    }
    if (inflater->inflated > INFLATED_LIMIT) {
        fail("a compressed record holds more than the limit of %d MiB", INFLATED_LIMIT >> 20);
        return fail_here(inflater);
    }
    inflater->has_more = out.pos == out.size || inflater->payload.pos < inflater->payload.size;

    size_t whole = 0;
    for (const struct record *record; (record = record_within(records, whole, out.pos));)
        /* What has no possible size goes on as it is, for the caller to refuse. */
        whole = record->size < sizeof(*record) ? out.pos : whole + record->size;
    buffer_truncate(partial, 0);
    buffer_append(partial, records + whole, out.pos - whole);
    return (long)whole;
}

static int begin_payload(struct inflater *inflater, const struct record *record)
{
    struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
    uint64_t size =
        record->type == RECORD_COMPRESSED2 ? cursor_u64(&body) : (uint64_t)(body.end - body.at);
    const void *payload = cursor_take(&body, size, 1);

    if (body.overrun) {
        fail("a compressed record is too short for what it should hold");
        return fail_here(inflater);
    }
    inflater->payload = (ZSTD_inBuffer){payload, size, 0};
    inflater->inflated = 0;
    inflater->has_more = true;
    return 0;
}

static void unread_rest(struct inflater *inflater)
{
    input_unread(inflater->input, inflater->raw + inflater->raw_at,
                 inflater->raw_size - inflater->raw_at);
    inflater->raw_at = inflater->raw_size = 0;
}

/* Returns 1, or 0 if the input has no whole record left, or -1. */
static int refill(struct inflater *inflater)
{
    unread_rest(inflater);
    inflater->offset = inflater->input->position;

    long size = input_read_records(inflater->input, inflater->raw, sizeof(inflater->raw));
    if (size < 0)
        return -1;
    inflater->raw_size = size;
    if (record_within(inflater->raw, 0, size))
        return 1;
    inflater->torn |= size > 0;
    return 0;
}

/* Returns the size of what it added to `records`, which has room for the record. */
static long take_record(struct inflater *inflater, const struct record *record, char *records)
{
    /* A record with no possible size goes on as it is, for the caller to refuse. */
    size_t size = MAX(record->size, sizeof(*record));

    inflater->offset = inflater->input->position - (inflater->raw_size - inflater->raw_at);
    inflater->raw_at += size;
    if (record->size == size && record_is_compressed(record))
        return begin_payload(inflater, record);
    if (record->size == size && record->type == RECORD_AUXTRACE) {
        uint64_t trace_size = record_payload_size(record);

        unread_rest(inflater);

        int skipped = input_skip(inflater->input, trace_size);
        inflater->torn |= skipped == 0;
        return skipped < 0 ? -1 : 0;
    }
    memcpy(records, record, size);
    return (long)size;
}

long inflater_read(struct inflater *inflater, char *records, size_t room)
{
    size_t size = 0;

    while (!inflater->failed) {
        const struct record *next =
            record_within(inflater->raw, inflater->raw_at, inflater->raw_size);
        long added;

        if (inflater->has_more && inflater->partial.size < room - size) {
            added = inflate(inflater, records + size, room - size);
        } else if (!inflater->has_more && next && MAX(next->size, sizeof(*next)) <= room - size) {
            added = take_record(inflater, next, records + size);
        } else if (size) {
            break;
        } else {
            int found = refill(inflater);

            if (found <= 0)
                return found;
            added = 0;
        }
        inflater->failed = added < 0;
        size += MAX(added, 0);
    }
    return size ? (long)size : -1;
}

uint64_t inflater_offset(const struct inflater *inflater)
{
    return inflater->offset;
}

bool inflater_is_torn(const struct inflater *inflater)
{
    return inflater->torn || inflater->partial.size;
}
