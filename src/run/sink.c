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
#include "run/sink_file.h"
#include "stream/encode.h"

struct file_id {
    dev_t device;
    ino_t inode;
};

struct sink {
    const struct sink_options *options;
    struct file_supplies supplies;
    struct window *window;
    bool is_dry, is_finished;
    uint64_t start_time;

    char *path;
    struct sink_file file;
    struct buffer late_notes; /* those that it does not start with */
    uint64_t restated_bytes;  /* they do not count toward its size */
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
        .options = options,
        .supplies = {events, tasks, frames, .compression_level = options->compression_level},
        .is_dry = is_dry,
    };
    if (extent_is_set(options->keep_last))
        sink_keep_last(sink, options->keep_last);
    return sink;
}

void sink_free(struct sink *sink)
{
    sink_file_close(&sink->file);
    window_free(sink->window);
    buffer_free(&sink->supplies.notes);
    buffer_free(&sink->late_notes);
    saved_stacks_free(&sink->supplies.stacks);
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

    if (!sink->window && sink->supplies.features && sink->supplies.events->list.count)
        restate_tasks(&(struct encoder){&present, sink->supplies.events->list.items[0], {0}},
                      sink->supplies.tasks);
    sink->window = sink->window ?: window_new(sink->supplies.events, sink->supplies.tasks->dsos);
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
    sink->supplies.symbolizer = symbolizer;
}

int sink_open(struct sink *sink, const char *path, int stdout_fd)
{
    const struct sink_options *options = sink->options;

    if (!path)
        return sink->window && options->output ? check_snapshot_place(options->output) : 0;
    sink->path = xstrdup(path);
    if (sink_file_open(&sink->file, &sink->supplies, path, stdout_fd, false))
        return -1;
    if (options->rotation.enabled && !writer_is_file(sink->file.writer))
        return fail("--switch-output needs a regular file, and %s is none", path);
    if (options->names && !writer_is_file(sink->file.writer))
        return fail("names cannot be stored in a pipe; write to a regular file instead of %s",
                    path);
    return 0;
}

void sink_add_notes(struct sink *sink, const char *text, size_t size, uint64_t now)
{
    buffer_append(&sink->supplies.notes, text, size);
    if (!sink->file.writer || !sink->supplies.features)
        return;
    buffer_append(&sink->late_notes, text, size);
    if (!sink->is_finished)
        sink_file_write_notes(&sink->file, text, size, now);
}

const struct buffer *sink_notes(const struct sink *sink)
{
    return &sink->supplies.notes;
}

int sink_begin(struct sink *sink, const struct features *features, uint64_t start_time)
{
    sink->supplies.features = features;
    sink->start_time = sink->file.start_time = start_time;
    return sink->file.writer ? sink_file_begin(&sink->file) : 0;
}

int sink_publish(struct sink *sink)
{
    return sink->file.writer ? writer_publish(sink->file.writer) : 0;
}

void sink_write(struct sink *sink, const void *records, size_t size, uint64_t samples)
{
    sink_file_write(&sink->file, records, size, samples);
    if (sink->window)
        window_append(sink->window, records, size);
}

void sink_write_saved(struct sink *sink, const struct record *record)
{
    if (!sink->supplies.features || sink->is_finished)
        return;
    sink_file_write_one(&sink->file, record);
    if (sink->window)
        window_append(sink->window, record, record->size);
}

void sink_add_stack(struct sink *sink, const struct hook_stack *stack, const struct space *space)
{
    if (sink->supplies.notes.size && (sink->file.writer || sink->window))
        saved_stacks_add(&sink->supplies.stacks, stack, space,
                         sink->supplies.events->list.items[0]);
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
    if (sink->file.writer)
        writer_flush(sink->file.writer);
}

int sink_error(const struct sink *sink)
{
    return sink->file.writer ? writer_error(sink->file.writer) : sink->rotation_error;
}

uint64_t sink_bytes_written(const struct sink *sink)
{
    return sink->earlier_bytes + (sink->file.writer ? writer_size(sink->file.writer) : 0);
}

uint64_t sink_retired_files(const struct sink *sink)
{
    return sink->retired_files;
}

const char *sink_path(const struct sink *sink)
{
    return !sink->file.writer && sink->series.count ? sink->series.items[sink->series.count - 1]
                                                    : sink->path;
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

static void append_to_snapshot(void *file, const void *records, size_t size)
{
    record_each (record, records, size)
        sink_file_write_one(file, record);
}

/* Returns the path, as announce() does. */
static const char *write_snapshot(struct sink *sink, struct sink_file *file, const char *path,
                                  uint64_t now, const struct record *last)
{
    window_read(sink->window, now, append_to_snapshot, file);
    if (last)
        sink_file_write_one(file, last);
    file->start_time = MAX(sink->start_time, window_start(sink->window, now));
    if (file->writer && (sink_file_finish(file, now) || writer_publish(file->writer)))
        return NULL;
    return announce(sink, path, file->samples, file->saved_events);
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
    struct sink_file file = {0};

    if (!sink->supplies.features || !event_set_first_recorded(sink->supplies.events)) {
        fail("there is nothing to snapshot: %s", sink->supplies.features
                                                     ? "the recording has no events"
                                                     : "the recording has not begun");
        return NULL;
    }
    if (path && sink->file.writer && writer_writes_to(sink->file.writer, path)) {
        fail("%s is the recording itself; choose another path", path);
        return NULL;
    }
    if (sink->is_dry)
        return write_snapshot(sink, &file, path ?: dated, now, last);
    if (spares_files && path && would_displace_foreign_file(sink, path)) {
        /* A path such as /dev/stderr is no better with a date. */
        if (output_check(OUTPUT_RECORDING, AT_FDCWD, path))
            return NULL;
        log_notice("%s exists, and a replay replaces no file with a snapshot", path);
        dated = dated_name(path);
        path = NULL;
    }

    if (sink_file_open(&file, &sink->supplies, path ?: dated, -1, true) == 0 &&
        sink_file_begin(&file) == 0)
        finished = write_snapshot(sink, &file, path ?: dated, now, last);
    if (finished && spares_files)
        note_own_snapshot(sink, finished);
    sink_file_close(&file);
    return finished;
}

/* A file that met a write error keeps its plain name, and stays the sink's. */
static int retire_file(struct sink *sink, uint64_t now)
{
    uint64_t most_files = sink->options->rotation.most_files;
    uint64_t samples = sink->file.samples, saved_events = sink->file.saved_events;

    if (sink_file_finish(&sink->file, now))
        return -1;
    sink->earlier_bytes += writer_size(sink->file.writer);
    sink_file_close(&sink->file);

    AUTO_FREE char *name = dated_name(sink->path);
    if (rename(sink->path, name)) {
        if (errno != ENOENT)
            return fail_errno("cannot rename %s to %s", sink->path, name);
        /* Someone is tidying up, which is no reason to miss what comes next. */
        log_error("%s was moved or deleted while it was being written", sink->path);
        return 0;
    }
    sink->retired_files++;
    announce(sink, name, samples, saved_events);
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
    struct sink_file *file = &sink->file;
    AUTO_BUFFER struct buffer present = {0};

    if (sink_file_open(file, &sink->supplies, sink->path, -1, false) || sink_file_begin(file) ||
        writer_publish(file->writer)) {
        sink_file_close(file);
        return -1;
    }
    restate_tasks(&(struct encoder){&present, sink->supplies.events->list.items[0], {0}},
                  sink->supplies.tasks);

    uint64_t header_size = writer_size(file->writer);
    writer_append(file->writer, present.bytes, present.size);
    writer_flush(file->writer);
    sink->restated_bytes = writer_size(file->writer) - header_size;
    file->start_time = now;
    buffer_truncate(&sink->late_notes, 0);
    return 0;
}

void sink_rotate(struct sink *sink, uint64_t now)
{
    if (!sink->file.writer || sink_error(sink) ||
        (!retire_file(sink, now) && !start_file(sink, now)))
        return;
    sink->rotation_error = errno ?: EIO;
    sink->rotation_failure = xstrdup(failure_message());
}

uint64_t sink_rotation_time(const struct sink *sink)
{
    uint64_t span = sink->options->rotation.every.time;

    return span && sink->file.writer && !sink_error(sink) ? sink->file.start_time + span
                                                          : TIME_NEVER;
}

void sink_rotate_if_due(struct sink *sink, uint64_t now)
{
    uint64_t size = sink->options->rotation.every.size;

    if (!sink->file.writer)
        return;
    /* With samples, or a limit below the size of the header would make empty files for ever. */
    if (size ? (sink->file.samples || sink->file.saved_events) &&
                   writer_size(sink->file.writer) - sink->restated_bytes >= size
             : now >= sink_rotation_time(sink))
        sink_rotate(sink, now);
}

int sink_add_postscript(struct sink *sink)
{
    return sink->file.writer && sink->is_finished && sink->late_notes.size
               ? writer_add_postscript(sink->file.writer, &sink->late_notes)
               : 0;
}

int sink_finish(struct sink *sink, uint64_t end_time)
{
    sink->is_finished = true;
    if (sink->rotation_failure)
        return fail("%s", sink->rotation_failure);
    if (!sink->file.writer)
        return 0;
    if (sink->options->rotation.enabled)
        return retire_file(sink, end_time);
    /* A reader that has seen enough and gone away is no failure. */
    return sink_file_finish(&sink->file, end_time) && sink_error(sink) != EPIPE ? -1 : 0;
}
