/* Writes a perf.data, in the file format or, where it cannot seek, in the pipe format. */
#pragma once

#include "base/output.h"
#include "perfdata/features.h"

struct writer;

/* Nothing has the final name until writer_publish(). A level of zero means no compression. */
struct writer *writer_open(const char *path, int stdout_fd, int compression_level);
void writer_free(struct writer *writer);

int writer_begin(struct writer *writer, const struct event_set *events,
                 const struct features *features);
/* For a file that does not hold the recording from its origin. */
void writer_set_start(struct writer *writer, uint64_t start_time);
int writer_publish(struct writer *writer);

/*
 * `records` are whole, later in time than all before them, and hold counter values as increments
 * (stream/readings.h). The first write error is kept: later records are discarded, and
 * writer_finish() reports it.
 */
void writer_append(struct writer *writer, const void *records, size_t size);
void writer_flush(struct writer *writer);
/* The errno of the first write error; else zero. */
int writer_error(const struct writer *writer);

/* Leaves a readable file even after a write error. Either section may be empty. */
int writer_finish(struct writer *writer, const struct buffer *build_ids, const struct buffer *names,
                  uint64_t end_time);
/* After that. A pipe gets none, and neither does a file that has had an error. */
int writer_add_postscript(struct writer *writer, const struct buffer *notes);

bool writer_is_file(const struct writer *writer);
bool writer_writes_to(const struct writer *writer, const char *path);
/* Counts what is still buffered, unless it has yet to be compressed. */
uint64_t writer_size(const struct writer *writer);
