#include "run/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "stream/blocked.h"
#include "stream/encode.h"
#include "symbols/name_saver.h"

struct file_id {
    dev_t device;
    ino_t inode;
};

struct sink {
    const struct event_set *events;
    const struct tasks *tasks;
    const struct sink_options *options;
    const struct features *features; /* NULL until the recording has begun */
    struct window *window;
    bool is_dry, is_finished;
    struct symbolizer *symbolizer; /* NULL unless names are saved */
    const struct runtime_frames *frames;

    /* What each file needs for the saved events of kernel hooks. */
    struct buffer notes;
    struct buffer late_notes; /* those that the present file does not start with */
    struct saved_stacks stacks;

    char *path;
    struct writer *writer;
    struct name_saver *names; /* for that file; may be NULL */
    uint64_t start_time, file_start_time;
    uint64_t file_samples, file_saved_events;
    struct table file_stacks; /* the ids of those that it holds */
    struct table file_frames; /* likewise the addresses of runtimes' frames */
    uint64_t restated_bytes;  /* of the present file; they do not count toward its size */
    uint64_t earlier_bytes;
    uint64_t retired_files;
    string_list series; /* the rotated files that still exist, oldest first */
    int rotation_error;
    char *rotation_failure;

    finished_files finished;
    ARRAY(struct file_id) own_snapshots; /* only where other files are spared */
};

struct sink *sink_new(const struct sink_options *options, const struct event_set *events,
                      const struct tasks *tasks, const struct runtime_frames *frames, bool is_dry)
{
    struct sink *sink = xzalloc(sizeof(*sink));

    *sink = (struct sink){
        .events = events, .tasks = tasks, .options = options, .frames = frames, .is_dry = is_dry};
    if (extent_is_set(options->keep_last))
        sink_keep_last(sink, options->keep_last);
    return sink;
}

void sink_free(struct sink *sink)
{
    writer_free(sink->writer);
    name_saver_free(sink->names);
    window_free(sink->window);
    buffer_free(&sink->notes);
    buffer_free(&sink->late_notes);
    saved_stacks_free(&sink->stacks);
    table_free(&sink->file_stacks);
    table_free(&sink->file_frames);
    array_each (file, &sink->finished)
        free(file->path);
    array_free(&sink->finished);
    array_free(&sink->own_snapshots);
    string_list_free(&sink->series);
    free(sink->rotation_failure);
    free(sink->path);
    free(sink);
}

void sink_keep_last(struct sink *sink, struct extent extent)
{
    const struct extent *chosen = &sink->options->keep_last;
    AUTO_BUFFER struct buffer present = {0};

    if (!sink->window && sink->features && sink->events->list.count)
        restate_tasks(&(struct encoder){&present, sink->events->list.items[0], {0}}, sink->tasks);
    sink->window = sink->window ?: window_new(sink->events, sink->tasks->dsos);
    window_resize(sink->window, extent_is_set(*chosen) ? *chosen : extent);
    if (present.size)
        window_append(sink->window, present.bytes, present.size);
}

bool sink_keeps_window(const struct sink *sink)
{
    return sink->window;
}

/* Better to fail now than on the day that the snapshot is needed. */
static int check_snapshot_place(const char *base)
{
    AUTO_FREE char *name = xformat("%s.0", base);

    return output_check(OUTPUT_RECORDING, AT_FDCWD, name);
}

void sink_save_names(struct sink *sink, struct symbolizer *symbolizer)
{
    sink->symbolizer = symbolizer;
}

static struct name_saver *new_name_saver(const struct sink *sink, const struct writer *writer,
                                         bool lags)
{
    return sink->symbolizer && writer && writer_is_file(writer)
               ? name_saver_new(sink->events, sink->tasks, lags, sink->symbolizer)
               : NULL;
}

int sink_open(struct sink *sink, const char *path, int stdout_fd)
{
    const struct sink_options *options = sink->options;

    if (!path)
        return sink->window && options->output ? check_snapshot_place(options->output) : 0;
    sink->path = xstrdup(path);
    sink->writer = writer_open(path, stdout_fd, options->compression_level);
    if (sink->writer && options->rotation.enabled && !writer_is_file(sink->writer))
        return fail("--switch-output needs a regular file, and %s is none", path);
    if (sink->writer && options->names && !writer_is_file(sink->writer))
        return fail("names cannot be stored in a pipe; write to a regular file instead of %s",
                    path);
    sink->names = new_name_saver(sink, sink->writer, false);
    return sink->writer ? 0 : -1;
}

static void write_notes(struct writer *writer, const char *text, size_t size, uint64_t time)
{
    AUTO_BUFFER struct buffer records = {0};

    saved_encode_notes(&records, text, size, time);
    writer_append(writer, records.bytes, records.size);
}

static int begin_file(const struct sink *sink, struct writer *writer)
{
    if (writer_begin(writer, sink->events, sink->features))
        return -1;
    write_notes(writer, sink->notes.bytes, sink->notes.size, 0);
    return 0;
}

void sink_add_notes(struct sink *sink, const char *text, size_t size, uint64_t now)
{
    buffer_append(&sink->notes, text, size);
    if (!sink->writer || !sink->features)
        return;
    buffer_append(&sink->late_notes, text, size);
    if (!sink->is_finished)
        write_notes(sink->writer, text, size, now);
}

const struct buffer *sink_notes(const struct sink *sink)
{
    return &sink->notes;
}

int sink_begin(struct sink *sink, const struct features *features, uint64_t start_time)
{
    sink->features = features;
    sink->start_time = sink->file_start_time = start_time;
    return sink->writer ? begin_file(sink, sink->writer) : 0;
}

int sink_publish(struct sink *sink)
{
    return sink->writer ? writer_publish(sink->writer) : 0;
}

static void append_with_frames(const struct sink *sink, struct writer *writer, struct table *held,
                               const void *records, size_t size)
{
    AUTO_BUFFER struct buffer frames = {0};

    runtime_frames_supply(sink->frames, records, size, held, &frames);
    if (frames.size)
        writer_append(writer, frames.bytes, frames.size);
    writer_append(writer, records, size);
}

void sink_write(struct sink *sink, const void *records, size_t size, uint64_t samples)
{
    if (sink->writer)
        append_with_frames(sink, sink->writer, &sink->file_frames, records, size);
    if (sink->names && (samples || blocked_record_of(records)))
        name_saver_add(sink->names, records, size);
    if (sink->window)
        window_append(sink->window, records, size);
    sink->file_samples += samples;
}

/* A file that is being written. A zeroed one discards its records. */
struct open_file {
    struct writer *writer;
    struct name_saver *names;
    struct table *stacks, *frames;
};

static void append_to(const struct sink *sink, const struct open_file *to, const void *records,
                      size_t size)
{
    append_with_frames(sink, to->writer, to->frames, records, size);
    if (to->names)
        name_saver_add(to->names, records, size);
}

static void append_with_stacks(const struct sink *sink, const struct open_file *to,
                               const struct record *record)
{
    AUTO_BUFFER struct buffer stacks = {0};

    if (!to->writer)
        return;
    saved_stacks_supply(&sink->stacks, record, to->stacks, &stacks);
    if (stacks.size)
        append_to(sink, to, stacks.bytes, stacks.size);
    append_to(sink, to, record, record->size);
}

void sink_write_saved(struct sink *sink, const struct record *record)
{
    if (!sink->features || sink->is_finished)
        return;
    append_with_stacks(
        sink,
        &(struct open_file){sink->writer, sink->names, &sink->file_stacks, &sink->file_frames},
        record);
    if (sink->window)
        window_append(sink->window, record, record->size);
    sink->file_saved_events += record->misc == HP_SAVED_EVENT;
}

void sink_add_stack(struct sink *sink, const struct hook_stack *stack, const struct space *space)
{
    if (sink->notes.size && (sink->writer || sink->window))
        saved_stacks_add(&sink->stacks, stack, space, sink->events->list.items[0]);
}

char *sink_describe_contents(uint64_t samples, const char *detail, uint64_t saved_events)
{
    struct buffer text = {0};

    if (samples || *detail || !saved_events)
        buffer_printf(&text, "%" PRIu64 " sample%s%s", samples, samples == 1 ? "" : "s", detail);
    if (saved_events)
        buffer_printf(&text, "%s%" PRIu64 " event%s of kernel hooks", text.size ? ", " : "",
                      saved_events, saved_events == 1 ? "" : "s");
    return text.bytes;
}

void sink_flush(struct sink *sink)
{
    if (sink->writer)
        writer_flush(sink->writer);
}

int sink_error(const struct sink *sink)
{
    return sink->writer ? writer_error(sink->writer) : sink->rotation_error;
}

uint64_t sink_bytes_written(const struct sink *sink)
{
    return sink->earlier_bytes + (sink->writer ? writer_size(sink->writer) : 0);
}

uint64_t sink_retired_files(const struct sink *sink)
{
    return sink->retired_files;
}

const char *sink_path(const struct sink *sink)
{
    return !sink->writer && sink->series.count ? sink->series.items[sink->series.count - 1]
                                               : sink->path;
}

static int finish_writer(const struct sink *sink, struct writer *writer, struct name_saver *names,
                         uint64_t end_time)
{
    AUTO_BUFFER struct buffer section = {0};
    AUTO_BUFFER struct buffer build_ids = {0};

    features_list_build_ids(&build_ids, sink->features, sink->tasks->dsos);
    if (names)
        name_saver_encode(names, &section);
    return writer_finish(writer, &build_ids, &section, end_time);
}

/* As perf names them: BASE.YYYYMMDDhhmmssCC. A name is never used twice, and they sort in order. */
static char *dated_name(const char *base)
{
    static uint64_t hundredths;

    for (;;) {
        hundredths = MAX(hundredths + 1, clock_read(CLOCK_REALTIME) / (SECOND / 100));

        time_t seconds = (time_t)(hundredths / 100);
        struct tm local;
        char date[32];

        strftime(date, sizeof(date), "%Y%m%d%H%M%S", localtime_r(&seconds, &local));

        char *name = xformat("%s.%s%02d", base, date, (int)(hundredths % 100));
        if (!file_allows(name, F_OK))
            return name;
        free(name);
    }
}

static const char *announce(struct sink *sink, const char *path, uint64_t samples,
                            uint64_t saved_events)
{
    array_push(&sink->finished, (struct finished_file){xstrdup(path), samples, saved_events});
    return sink->finished.items[sink->finished.count - 1].path;
}

finished_files sink_take_finished(struct sink *sink)
{
    finished_files files = sink->finished;

    sink->finished = (finished_files){0};
    return files;
}

struct snapshot {
    const struct sink *sink;
    struct open_file to;
    uint64_t saved_events;
};

static void append_to_snapshot(void *context, const void *records, size_t size)
{
    struct snapshot *snapshot = context;

    record_each (record, records, size) {
        append_with_stacks(snapshot->sink, &snapshot->to, record);
        snapshot->saved_events += record_is_saved_as(record, HP_SAVED_EVENT);
    }
}

static void note_own_snapshot(struct sink *sink, const char *path)
{
    struct stat file;

    if (stat(path, &file) == 0)
        array_push(&sink->own_snapshots, (struct file_id){file.st_dev, file.st_ino});
}

static bool is_foreign_file(const struct sink *sink, const char *path)
{
    struct stat file;

    if (stat(path, &file) || !S_ISREG(file.st_mode))
        return false;
    array_each (own, &sink->own_snapshots) {
        if (own->device == file.st_dev && own->inode == file.st_ino)
            return false;
    }
    return true;
}

/* What has the name is moved to NAME.old, so that file is at stake too. */
static bool would_displace_foreign_file(const struct sink *sink, const char *path)
{
    AUTO_FREE char *old = xformat("%s.old", path);
    struct stat file;

    if (lstat(path, &file) || !(S_ISREG(file.st_mode) || S_ISLNK(file.st_mode)))
        return false;
    return is_foreign_file(sink, path) || is_foreign_file(sink, old);
}

const char *sink_snapshot(struct sink *sink, const char *path, bool spares_files, uint64_t now,
                          const struct record *last)
{
    AUTO_FREE char *dated = path ? NULL : dated_name(sink->options->output ?: DEFAULT_OUTPUT);
    const char *finished = NULL;

    if (!sink->features || !event_set_first_recorded(sink->events)) {
        fail("there is nothing to snapshot: %s",
             sink->features ? "the recording has no events" : "the recording has not begun");
        return NULL;
    }
    if (path && sink->writer && writer_writes_to(sink->writer, path)) {
        fail("%s is the recording itself; choose another path", path);
        return NULL;
    }

    struct snapshot snapshot = {.sink = sink};
    if (sink->is_dry) {
        uint64_t samples = window_read(sink->window, now, append_to_snapshot, &snapshot);

        return announce(sink, path ?: dated, samples + (last != NULL), 0);
    }

    if (spares_files && path && would_displace_foreign_file(sink, path)) {
        /* A path such as /dev/stderr is no better with a date. */
        if (output_check(OUTPUT_RECORDING, AT_FDCWD, path))
            return NULL;
        log_notice("%s exists, and a replay replaces no file with a snapshot", path);
        dated = dated_name(path);
        path = NULL;
    }

    struct writer *writer = writer_open(path ?: dated, -1, sink->options->compression_level);
    struct table stacks = {0}, frames = {0};

    snapshot.to = (struct open_file){writer, new_name_saver(sink, writer, true), &stacks, &frames};
    if (writer && begin_file(sink, writer) == 0) {
        uint64_t samples = window_read(sink->window, now, append_to_snapshot, &snapshot);

        writer_set_start(writer, MAX(sink->start_time, window_start(sink->window, now)));
        if (last)
            append_to_snapshot(&snapshot, last, last->size);
        if (finish_writer(sink, writer, snapshot.to.names, now) == 0 && writer_publish(writer) == 0)
            finished =
                announce(sink, path ?: dated, samples + (last != NULL), snapshot.saved_events);
    }
    if (finished && spares_files)
        note_own_snapshot(sink, finished);
    table_free(&stacks);
    table_free(&frames);
    name_saver_free(snapshot.to.names);
    writer_free(writer);
    return finished;
}

/* A file that met a write error keeps its plain name, and stays the sink's. */
static int retire_file(struct sink *sink, uint64_t now)
{
    uint64_t most_files = sink->options->rotation.most_files;

    writer_set_start(sink->writer, sink->file_start_time);
    if (finish_writer(sink, sink->writer, sink->names, now))
        return -1;
    sink->earlier_bytes += writer_size(sink->writer);
    writer_free(sink->writer);
    sink->writer = NULL;
    name_saver_free(sink->names);
    sink->names = NULL;

    AUTO_FREE char *name = dated_name(sink->path);
    if (rename(sink->path, name)) {
        if (errno != ENOENT)
            return fail_errno("cannot rename %s to %s", sink->path, name);
        /* Someone is tidying up, which is no reason to miss what comes next. */
        log_error("%s was moved or deleted while it was being written", sink->path);
        return 0;
    }
    sink->retired_files++;
    announce(sink, name, sink->file_samples, sink->file_saved_events);
    array_push(&sink->series, xstrdup(name));
    if (sink->series.count > MAX(most_files, 1)) {
        if (most_files)
            unlink(sink->series.items[0]);
        free(sink->series.items[0]);
        array_remove_first(&sink->series);
    }
    return 0;
}

static int start_file(struct sink *sink, uint64_t now)
{
    struct writer *writer = writer_open(sink->path, -1, sink->options->compression_level);
    AUTO_BUFFER struct buffer present = {0};

    if (!writer || begin_file(sink, writer) || writer_publish(writer)) {
        writer_free(writer);
        return -1;
    }
    restate_tasks(&(struct encoder){&present, sink->events->list.items[0], {0}}, sink->tasks);

    uint64_t header_size = writer_size(writer);
    writer_append(writer, present.bytes, present.size);
    writer_flush(writer);
    sink->restated_bytes = writer_size(writer) - header_size;
    sink->writer = writer;
    sink->names = new_name_saver(sink, writer, false);
    sink->file_start_time = now;
    sink->file_samples = sink->file_saved_events = 0;
    table_free(&sink->file_stacks);
    table_free(&sink->file_frames);
    buffer_truncate(&sink->late_notes, 0);
    return 0;
}

void sink_rotate(struct sink *sink, uint64_t now)
{
    if (!sink->writer || sink_error(sink) || (!retire_file(sink, now) && !start_file(sink, now)))
        return;
    sink->rotation_error = errno ?: EIO;
    sink->rotation_failure = xstrdup(failure_message());
}

uint64_t sink_rotation_time(const struct sink *sink)
{
    uint64_t span = sink->options->rotation.every.time;

    return span && sink->writer && !sink_error(sink) ? sink->file_start_time + span : TIME_NEVER;
}

void sink_rotate_if_due(struct sink *sink, uint64_t now)
{
    uint64_t size = sink->options->rotation.every.size;

    if (!sink->writer)
        return;
    /* With samples, or a limit below the size of the header would make empty files for ever. */
    if (size ? (sink->file_samples || sink->file_saved_events) &&
                   writer_size(sink->writer) - sink->restated_bytes >= size
             : now >= sink_rotation_time(sink))
        sink_rotate(sink, now);
}

int sink_add_postscript(struct sink *sink)
{
    return sink->writer && sink->is_finished && sink->late_notes.size
               ? writer_add_postscript(sink->writer, &sink->late_notes)
               : 0;
}

int sink_finish(struct sink *sink, uint64_t end_time)
{
    sink->is_finished = true;
    if (sink->rotation_failure)
        return fail("%s", sink->rotation_failure);
    if (!sink->writer)
        return 0;
    if (sink->options->rotation.enabled)
        return retire_file(sink, end_time);
    writer_set_start(sink->writer, sink->file_start_time);
    /* A reader that has seen enough and gone away is no failure. */
    return finish_writer(sink, sink->writer, sink->names, end_time) && sink_error(sink) != EPIPE
               ? -1
               : 0;
}
