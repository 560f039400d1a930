/*
 * The records of ring buffers and perf buffers, between the kernel and the hooks. A thread empties
 * the buffers, so a slow hook costs memory before it costs records. It starts with the first feed.
 */
#pragma once

#include "bpf/feed.h"

struct inbox_options {
    size_t limit; /* past this many bytes, the buffers are left to fill */
    /* Called on the thread, again and again, while letters wait. */
    void (*alert)(void *context);
    void *context;
};

struct hp_inbox *inbox_new(void);
void inbox_free(struct hp_inbox *inbox);
/* Before the first feed. */
void inbox_configure(struct hp_inbox *inbox, const struct inbox_options *options);

/* Takes over the feed, also if it fails, and gives it a stream number. */
int inbox_add(struct hp_inbox *inbox, struct feed *feed);
void inbox_remove(struct hp_inbox *inbox, struct feed *feed);

/* Ends the thread, and collects all that the buffers hold now. May be called again. */
void inbox_collect_last(struct hp_inbox *inbox);

bool inbox_has_letters(const struct hp_inbox *inbox);
/* Readable once letters have arrived after inbox_peek() gave NULL. -1 before the first feed. */
int inbox_ready_fd(const struct hp_inbox *inbox);
/* The oldest letters, at least one, or NULL. The caller moves `next` past those that it handles. */
struct hp_letters *inbox_peek(struct hp_inbox *inbox);
