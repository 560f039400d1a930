/*
 * Probes as dynamic events in tracefs. Those outlive their maker, so each has a random number in
 * its name, and its maker locks that byte of `dynamic_events`. A lock ends with its process and is
 * seen from every namespace: an event without one was left by a run that was killed.
 */
#pragma once

#include "probe/probe.h"
#include "stream/tracepoint.h"

struct probe_event;

/* The caller owns `tracepoint`, which describes the new event. */
struct probe_event *probe_event_add(const struct probe *probe, struct tracepoint **tracepoint);
/* Unless zero, this tracepoint has to be opened too. Its samples belong to the first. */
uint64_t probe_event_second_id(const struct probe_event *event);
typedef ARRAY(uint64_t) inode_list;

/* The binaries of a uprobe; else NULL. */
const inode_list *probe_event_files(const struct probe_event *event);
/* Adds a user, unless there are `most` already. */
bool probe_event_share(struct probe_event *event, unsigned most);
/* Each user calls this once its descriptors are closed. */
void probe_event_remove(struct probe_event *event);

/* Whether it was made from the same text. */
bool probe_event_same(const struct probe_event *a, const struct probe_event *b);

/* What the kernel counts for a kprobe, over all tasks. It misses one that interrupts another. */
struct kprobe_counts {
    uint64_t hits, misses;
};

/* Reads the counts of all our kprobes anew, and returns their misses, those of removed ones too. */
uint64_t probe_events_count(void);
/* As of that call. */
struct kprobe_counts probe_event_counts(const struct probe_event *event);

/* Removes what killed runs left. Does nothing unless tracefs is in its usual place, and writable.
 */
void probe_events_sweep(void);

/* Fails if this user cannot add probes. */
int probe_events_check(void);
