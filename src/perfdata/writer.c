#include "perfdata/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "perfdata/compress.h"
#include "perfdata/header.h"
#include "stream/readings.h"

#define FLUSH_SIZE (256 << 10)

/*
 * A file is only readable with its table of features after the data. Every write therefore ends
 * in this many zeros, which the next one overwrites: on a full disk the table still has its room.
 */
#define TABLE_ROOM (FEATURE_KNOWN_COUNT * sizeof(struct file_section))

struct writer {
    struct output output;
    struct file_start start;
    const struct event_set *events;
    struct readings readings;
    struct buffer pending;
    struct compressor *compressor; /* may be NULL */
    struct buffer packed;
    uint64_t end; /* of the whole records that have been written */
    int error;
};

struct writer *writer_open(const char *path, int stdout_fd, int compression_level)
{
    struct writer *writer = xzalloc(sizeof(*writer));
    bool is_stdout = strcmp(path, "-") == 0;

    if (is_stdout)
        output_open_stdout(&writer->output, stdout_fd);
    if ((!is_stdout && output_open(&writer->output, OUTPUT_RECORDING, AT_FDCWD, path)) ||
        (compression_level && !(writer->compressor = compressor_new(compression_level)))) {
        writer_free(writer);
        return NULL;
    }
    return writer;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    output_close(&writer->output);
    buffer_free(&writer->pending);
    buffer_free(&writer->packed);
    readings_free(&writer->readings);
    compressor_free(writer->compressor);
    free(writer);
}

static int fail_write(const struct writer *writer)
{
    return output_fail_write(&writer->output, writer->error);
}

/* Returns how many bytes reached the output. */
static size_t write_at(struct writer *writer, uint64_t offset, const void *bytes, size_t size)
{
    if (writer->output.seekable)
        lseek(writer->output.fd, (off_t)offset, SEEK_SET);

    size_t written = output_write(&writer->output, bytes, size);
    if (written < size && !writer->error)
        writer->error = errno;
    return written;
}

/* Returns how much of `bytes` was written with room for the table after it. */
static size_t write_next(struct writer *writer, struct buffer *bytes)
{
    size_t room = writer->output.seekable ? TABLE_ROOM : 0;

    buffer_append_zeros(bytes, room);

    size_t written = write_at(writer, writer->end, bytes->bytes, bytes->size);
    return written - MIN(written, room);
}

int writer_begin(struct writer *writer, const struct event_set *events,
                 const struct features *features)
{
    AUTO_BUFFER struct buffer header = {0};
    AUTO_BUFFER struct buffer compression = {0};
    struct features stated = *features;

    writer->events = events;
    if (writer->compressor)
        compressor_describe(writer->compressor, &compression);
    stated.sections[FEATURE_COMPRESSED] = compression;
    if (writer->output.seekable)
        header_encode_file(&header, events, &stated, &writer->start);
    else if (header_encode_pipe(&header, events, &stated))
        return -1;
    writer->end = write_next(writer, &header);
    return writer->error ? fail_write(writer) : 0;
}

void writer_set_start(struct writer *writer, uint64_t start_time)
{
    writer->start.preamble.start_time = start_time;
}

int writer_publish(struct writer *writer)
{
    return output_publish(&writer->output);
}

static size_t whole_records_within(const char *records, size_t limit)
{
    size_t size = 0;

    while (size < limit && size + ((const struct record *)(records + size))->size <= limit)
        size += ((const struct record *)(records + size))->size;
    return size;
}

/* Ending a round lets perf hand on what it has read, instead of holding the whole file to sort it.
 */
static void write_round(struct writer *writer, struct buffer *records)
{
    static const struct record round = {.type = RECORD_FINISHED_ROUND, .size = sizeof(round)};

    if (!writer->error) {
        buffer_append(records, &round, sizeof(round));

        size_t written = write_next(writer, records);
        writer->end += writer->error ? whole_records_within(records->bytes, written) : written;
    }
    buffer_truncate(records, 0);
}

void writer_flush(struct writer *writer)
{
    struct buffer *pending = &writer->pending;

    if (!pending->size)
        return;
    if (writer->compressor && !writer->error) {
        if (compressor_pack(writer->compressor, pending->bytes, pending->size, &writer->packed))
            writer->error = ENOMEM;
        buffer_truncate(pending, 0);
        pending = &writer->packed;
    }
    write_round(writer, pending);
}

void writer_append(struct writer *writer, const void *records, size_t size)
{
    buffer_append(&writer->pending, records, size);
    if (size && writer->events->reads_counters)
        readings_to_totals(&writer->readings, writer->events,
                           writer->pending.bytes + writer->pending.size - size, size);
    if (writer->pending.size >= FLUSH_SIZE)
        writer_flush(writer);
}

int writer_error(const struct writer *writer)
{
    return writer->error;
}

/* Only if all of it is written at `*end` does `section` come to point at it. */
static void write_section(struct writer *writer, const struct buffer *contents, uint64_t *end,
                          struct file_section *section)
{
    if (!contents->size || writer->error ||
        write_at(writer, *end, contents->bytes, contents->size) < contents->size)
        return;
    *section = (struct file_section){*end, contents->size};
    *end += contents->size;
}

static void write_trailer(struct writer *writer, const struct buffer *build_ids,
                          const struct buffer *names, uint64_t end_time)
{
    struct file_start *start = &writer->start;
    struct file_section sections[FEATURE_KNOWN_COUNT];
    AUTO_BUFFER struct buffer table = {0};
    uint64_t size = writer->end + TABLE_ROOM;

    memcpy(sections, start->preamble.features, sizeof(sections));
    write_section(writer, build_ids, &size, &sections[FEATURE_BUILD_ID]);
    write_section(writer, names, &size, &start->preamble.names);
    for (size_t i = 0; i < FEATURE_KNOWN_COUNT; i++) {
        if (sections[i].size) {
            start->header.features[0] |= 1ULL << i;
            buffer_append(&table, &sections[i], sizeof(sections[i]));
        }
    }
    start->header.data.size = writer->end - start->header.data.offset;
    start->preamble.end_time = end_time;

    write_at(writer, writer->end, table.bytes, table.size);
    write_at(writer, start->preamble_offset, &start->preamble, sizeof(start->preamble));
    write_at(writer, 0, &start->header, sizeof(start->header));
    if (ftruncate(writer->output.fd, (off_t)size) && !writer->error)
        writer->error = errno;
    writer->end = size;
}

int writer_finish(struct writer *writer, const struct buffer *build_ids, const struct buffer *names,
                  uint64_t end_time)
{
    writer_flush(writer);
    /* Without any data, perf would take the file for an unfinished one. */
    if (writer->end == writer->start.header.data.offset)
        write_round(writer, &writer->pending);
    if (writer->output.seekable)
        write_trailer(writer, build_ids, names, end_time);
    return writer->error ? fail_write(writer) : 0;
}

int writer_add_postscript(struct writer *writer, const struct buffer *notes)
{
    struct file_start *start = &writer->start;

    if (!writer->output.seekable || writer->error)
        return 0;
    write_section(writer, notes, &writer->end, &start->preamble.postscript);
    write_at(writer, start->preamble_offset, &start->preamble, sizeof(start->preamble));
    return writer->error ? fail_write(writer) : 0;
}

bool writer_is_file(const struct writer *writer)
{
    return writer->output.seekable;
}

bool writer_writes_to(const struct writer *writer, const char *path)
{
    return file_is_open_as(path, writer->output.fd);
}

uint64_t writer_size(const struct writer *writer)
{
    return writer->end + (writer->compressor ? 0 : writer->pending.size);
}
