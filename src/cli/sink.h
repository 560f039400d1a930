/* Where the records end up that the filters keep. */
#pragma once

#include "perfdata/writer.h"
#include "stream/tasks.h"

struct sink_options {
    const char *path; /* NULL for no file */
    int stdout_fd;    /* for the path "-" */
};

struct sink;

/* The sets outlive the sink. Nothing on disk is replaced before sink_publish(). */
struct sink *sink_open(const struct sink_options *options, const struct event_set *events,
                       struct dso_set *dsos);
void sink_free(struct sink *sink);

int sink_begin(struct sink *sink, const struct features *features);
int sink_publish(struct sink *sink);

/* `records` are whole. A write error is kept for sink_finish() to report. */
void sink_write(struct sink *sink, const void *records, size_t size);
void sink_flush(struct sink *sink);
/* The errno of the first write error; else zero. */
int sink_error(const struct sink *sink);

int sink_finish(struct sink *sink, uint64_t end_time);
uint64_t sink_bytes_written(const struct sink *sink);
