/*
 * While the kernel's return trampoline is set, its address stands on the stack in place of a return
 * address. This remembers those, and puts them back into the samples of the thread.
 */
#pragma once

#include "stream/events.h"
#include "stream/sample.h"
#include "stream/tasks.h"

#define TRAMPOLINES_CAUSE                                                                      \
    "the kernel follows only 64 nested calls that end in a jump through a pointer; build the " \
    "program with -fno-optimize-sibling-calls"

/* A zeroed one is ready. */
struct trampolines {
    struct table by_thread;
    uint64_t unset; /* how many the kernel has refused, which the owner takes away */
};

/* It starts a page, as few return addresses do. */
bool trampoline_may_be_at(uint64_t address);

/* `position` is the stack pointer of the call, as at its entry. */
void trampolines_set(struct trampolines *trampolines, int tid, uint64_t position, uint64_t caller);
void trampolines_end(struct trampolines *trampolines, int tid, uint64_t position);

/* Rewrites the record in place. */
void trampolines_hide(const struct trampolines *trampolines, const struct tasks *tasks,
                      const struct event *event, struct hp_sample *sample);

/* The top of a thread's stack, and the registers that may hold a trampoline's address. */
struct copied_stack {
    loose_u64 *words;
    size_t size; /* in bytes */
    uint64_t start;
    loose_u64 *pc, *link;
};

void trampolines_hide_in_copy(const struct trampolines *trampolines, int tid,
                              const struct space *space, const struct copied_stack *copy);
void trampolines_free(struct trampolines *trampolines);
