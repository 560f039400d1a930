#include "run/sink_file.h"

#include "symbols/name_saver.h"

int sink_file_open(struct sink_file *file, const struct file_supplies *supplies, const char *path,
                   int stdout_fd, bool lags)
{
    *file = (struct sink_file){supplies,
                               .writer = writer_open(path, stdout_fd, supplies->compression_level)};
    if (!file->writer)
        return -1;
    if (supplies->symbolizer && writer_is_file(file->writer))
        file->names = name_saver_new(supplies->events, supplies->tasks, lags, supplies->symbolizer);
    return 0;
}

void sink_file_write_notes(struct sink_file *file, const char *text, size_t size, uint64_t time)
{
    AUTO_BUFFER struct buffer records = {0};

    saved_encode_notes(&records, text, size, time);
    writer_append(file->writer, records.bytes, records.size);
}

int sink_file_begin(struct sink_file *file)
{
    const struct file_supplies *supplies = file->supplies;

    if (writer_begin(file->writer, supplies->events, supplies->features))
        return -1;
    sink_file_write_notes(file, supplies->notes.bytes, supplies->notes.size, 0);
    return 0;
}

static void append(struct sink_file *file, const void *records, size_t size, bool has_addresses)
{
    AUTO_BUFFER struct buffer frames = {0};

    runtime_frames_supply(file->supplies->frames, records, size, &file->frames, &frames);
    if (frames.size)
        writer_append(file->writer, frames.bytes, frames.size);
    writer_append(file->writer, records, size);
    if (file->names && has_addresses)
        name_saver_add(file->names, records, size);
}

void sink_file_write(struct sink_file *file, const void *records, size_t size, uint64_t samples)
{
    if (file->writer)
        append(file, records, size, samples || blocked_record_of(records));
    file->samples += samples;
}

void sink_file_write_one(struct sink_file *file, const struct record *record)
{
    AUTO_BUFFER struct buffer stacks = {0};

    file->samples += record->type == PERF_RECORD_SAMPLE;
    if (!file->writer)
        return;
    saved_stacks_supply(&file->supplies->stacks, record, &file->stacks, &stacks);
    if (stacks.size)
        append(file, stacks.bytes, stacks.size, true);
    append(file, record, record->size, true);
    file->saved_events += record_is_saved_as(record, HP_SAVED_EVENT);
}

int sink_file_finish(struct sink_file *file, uint64_t end_time)
{
    AUTO_BUFFER struct buffer names = {0};
    AUTO_BUFFER struct buffer build_ids = {0};

    features_list_build_ids(&build_ids, file->supplies->features, file->supplies->tasks->dsos);
    if (file->names)
        name_saver_encode(file->names, &names);
    writer_set_start(file->writer, file->start_time);
    return writer_finish(file->writer, &build_ids, &names, end_time);
}

void sink_file_close(struct sink_file *file)
{
    writer_free(file->writer);
    name_saver_free(file->names);
    table_free(&file->stacks);
    table_free(&file->frames);
    *file = (struct sink_file){0};
}
