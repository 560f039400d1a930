/*
 * Counts the runs of programs that the kernel skips. It runs no program on a tracepoint or a kprobe
 * while the CPU is inside another, or inside a system call on a map: an interrupt or a preemption
 * brings that about. Only a witness tells whose events those were, so the count may be too high.
 */
#pragma once

#include "bpf/load/tracker.h"

#define SKIPS_CAUSE                                                                               \
    "the kernel skipped the hook, as its CPU was in the middle of other BPF work (the count may " \
    "include other tasks' events); run fewer BPF programs at once, or record the event with -e"

/* A zeroed one, with a tracker by the time that anything is watched, is ready. */
struct skips {
    const struct tracker *tracker;
    ARRAY(struct watch) watches;
    uint64_t settled; /* what is watched no longer */
};

/* Each of these watches until skips_forget(`owner`). The program's descriptor may close. */
void skips_watch_program(struct skips *skips, const void *owner, int program);
/* For a link of `kprobe_multi`, which misses a function that is entered while it serves another. */
void skips_watch_link(struct skips *skips, const void *owner, int link);
/* The program has to be attached already. */
int skips_watch_tracepoint(struct skips *skips, const void *owner,
                           const struct tracepoint *tracepoint, int program, bool is_for_everyone);
/* For a kernel that does not count skips. The program adds its runs to `runs_fd`. */
void skips_watch_kprobe(struct skips *skips, const void *owner, const struct probe_event *event,
                        int runs_fd);
/* Call before the owner's programs are detached. */
void skips_forget(struct skips *skips, const void *owner);

/* All so far. It never falls. */
uint64_t skips_count(struct skips *skips);

/* An array of one count for each CPU, and its sum. */
int runs_create(void);
uint64_t runs_read(int fd);
