/* Runs a reader on a thread of its own, so that hooks need not wait for reading and checking. */
#pragma once

#include "perfdata/reader.h"

struct readahead;

/*
 * NULL where a thread would not help: for a pipe, a small file or a single CPU. Until it is freed,
 * only the reader's description, origin and progress may be asked for.
 */
struct readahead *readahead_new(struct reader *reader);
void readahead_free(struct readahead *ahead);

/* As reader_next(). The input's watcher is called from here, and never on the other thread. */
struct chunk *readahead_next(struct readahead *ahead);
