/*
 * Reads a perf.data, in the file or the pipe format, as chunks that can be merged in little memory.
 *
 * perf writes one CPU's ring after another's, so a record may lie far behind later ones. The reader
 * scans ahead until it knows what comes next in time, and hands blocks over by their earliest
 * record. Blocks that have to wait are dropped and read again, where the input allows that.
 */
#pragma once

#include "perfdata/description.h"
#include "perfdata/input.h"
#include "stream/order.h"

struct reader;

/* Reads until the events and time 0 are known. The sets start empty, and outlive the reader. */
struct reader *reader_open(const char *path, struct event_set *events, struct dso_set *dsos,
                           struct input_watcher watcher);
void reader_free(struct reader *reader);
void reader_set_watcher(struct reader *reader, struct input_watcher watcher);

/* The last chunk has the horizon TIME_NEVER. It also comes after damage, with all before that. */
struct chunk *reader_next(struct reader *reader);
/* After the last chunk: warns of what the file lacks, and fails if damaged. */
int reader_finish(struct reader *reader);

struct description *reader_description(struct reader *reader);
const struct input *reader_input(const struct reader *reader);

/* Raw times. The end is known after the last chunk. */
uint64_t reader_origin(const struct reader *reader);
uint64_t reader_end_time(const struct reader *reader);
/* Samples that are known to be lost, though no record in the chunks says so. */
uint64_t reader_untold_losses(const struct reader *reader);
/* How many bytes of the input are done with. Any thread may ask. */
uint64_t reader_progress(const struct reader *reader);
