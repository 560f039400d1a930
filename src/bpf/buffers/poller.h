/*
 * The records of ring buffers and perf buffers, between the kernel and the hooks. A thread empties
 * the buffers, so a slow hook costs memory before it costs records. It starts with the first
 * reader.
 */
#pragma once

#include "bpf/buffers/reader.h"

struct poller_options {
    size_t limit; /* past this many bytes, the buffers are left to fill */
    /* Called on the thread, again and again, while records wait. */
    void (*alert)(void *context);
    void *context;
};

struct hp_poller *poller_new(void);
void poller_free(struct hp_poller *poller);
/* Before the first reader. */
void poller_configure(struct hp_poller *poller, const struct poller_options *options);

/* Takes over the reader, also if it fails, and gives it an id. */
int poller_add(struct hp_poller *poller, struct buffer_reader *reader);
void poller_remove(struct hp_poller *poller, struct buffer_reader *reader);

/* Ends the thread, and collects all that the buffers hold now. May be called again. */
void poller_collect_last(struct hp_poller *poller);

bool poller_has_records(const struct hp_poller *poller);
/* Readable once records have arrived after poller_peek() gave NULL. -1 before the first reader. */
int poller_ready_fd(const struct hp_poller *poller);
/* The oldest records, at least one, or NULL. The caller moves `next` past those that it handles. */
struct hp_bpf_records *poller_peek(struct hp_poller *poller);
