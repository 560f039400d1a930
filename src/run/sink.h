/* Where the records end up that the filters keep: a file, a series of files, a window in memory. */
#pragma once

#include "perfdata/writer.h"
#include "stream/saved_stacks.h"
#include "stream/window.h"
#include "symbols/symbolizer.h"

#define DEFAULT_OUTPUT "perf.data"

struct rotation {
    bool enabled; /* with an empty extent, only SIGUSR2 starts a new file */
    struct extent every;
    uint64_t most_files; /* zero for no limit */
};

struct sink_options {
    const char *output;
    bool no_output;
    bool saves_hooks;      /* the events of all kernel hooks, with what they read */
    bool names;            /* of the addresses, stored in each file */
    int compression_level; /* zero for none */
    struct extent keep_last;
    struct rotation rotation;
};

static inline bool sink_is_stdout(const struct sink_options *options)
{
    return options->output && strcmp(options->output, "-") == 0;
}

/* A snapshot, or one file of a series. */
struct finished_file {
    char *path;
    uint64_t samples, saved_events;
};

typedef ARRAY(struct finished_file) finished_files;

struct sink;

/*
 * Until it is opened, a sink writes no file. If `is_dry`, snapshots are counted and announced, but
 * not written either. The pointers outlive it.
 */
struct sink *sink_new(const struct sink_options *options, const struct event_set *events,
                      const struct tasks *tasks, const struct runtime_frames *frames, bool is_dry);
void sink_free(struct sink *sink);

/* Before it is opened. A pipe cannot hold names, which is an error only with --names. */
void sink_save_names(struct sink *sink, struct symbolizer *symbolizer);
/* `path` may be NULL; `stdout_fd` is for "-". Nothing on disk is replaced before sink_publish(). */
int sink_open(struct sink *sink, const char *path, int stdout_fd);
/* `features` outlive the sink. */
int sink_begin(struct sink *sink, const struct features *features, uint64_t start_time);
int sink_publish(struct sink *sink);

/* `records` are whole, and `samples` of them are samples. sink_finish() reports a write error. */
void sink_write(struct sink *sink, const void *records, size_t size, uint64_t samples);
/* A saved event, or a loss of some. */
void sink_write_saved(struct sink *sink, const struct record *record);
/* For the files whose saved events will use it. */
void sink_add_stack(struct sink *sink, const struct hook_stack *stack, const struct space *space);
/* Notes go to the present file, and to the start of each later one. */
void sink_add_notes(struct sink *sink, const char *text, size_t size, uint64_t now);
/* All so far. There are some if, and only if, kernel hooks are saved. */
const struct buffer *sink_notes(const struct sink *sink);
void sink_flush(struct sink *sink);
/* The errno of the first write error; else zero. */
int sink_error(const struct sink *sink);

int sink_finish(struct sink *sink, uint64_t end_time);
/* Once the scripts have reported, since they may ask the machine for names until then. */
int sink_add_postscript(struct sink *sink);
uint64_t sink_bytes_written(const struct sink *sink);
uint64_t sink_retired_files(const struct sink *sink);
/* Of the file being written, or of the last one. NULL if there is none. */
const char *sink_path(const struct sink *sink);

/* A script's wish; --keep-last overrules it. */
void sink_keep_last(struct sink *sink, struct extent extent);
bool sink_keeps_window(const struct sink *sink);

/*
 * Writes the window as of `now`, and `last` after it unless that is NULL. Without a path, the file
 * is named after the time. So it is if `spares_files`, and the path would displace a file that is
 * not one of this sink's snapshots. Returns the path, which is valid until sink_take_finished().
 */
const char *sink_snapshot(struct sink *sink, const char *path, bool spares_files, uint64_t now,
                          const struct record *last);

/* When the present file has had its time, or TIME_NEVER. */
uint64_t sink_rotation_time(const struct sink *sink);
/* These two need the tasks to be as of the last record that was written. */
void sink_rotate(struct sink *sink, uint64_t now);
void sink_rotate_if_due(struct sink *sink, uint64_t now);

/* Hands over the files that have been finished since the last call. The caller frees the paths. */
finished_files sink_take_finished(struct sink *sink);

/* As in "2 samples, 1 event of kernel hooks". `detail` follows the samples. The caller frees it. */
char *sink_describe_contents(uint64_t samples, const char *detail, uint64_t saved_events);
