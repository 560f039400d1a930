/*
 * What the kernel has of a thread and /proc leaves out: most of its registers, and its id in the
 * first PID namespace. It takes BPF, which is loaded on first use.
 */
#pragma once

#include "base/arch.h"
#include "base/table.h"
#include "threads/glimpse.h"

/* A zeroed one has looked at nothing yet. */
struct saved_threads {
    bool has_walked;
    struct buffer list;
    struct table by_tid;
};

void saved_threads_free(struct saved_threads *saved);

/* Fills `registers`, by their DWARF numbers. False without BPF, or if the thread has moved. */
bool saved_registers(struct saved_threads *saved, const struct glimpse *glimpse,
                     uint64_t registers[ARCH_MAX_REGISTERS]);
/* Its pointer to its own storage; zero if that is unknown. */
uint64_t saved_thread_pointer(struct saved_threads *saved, const struct glimpse *glimpse);
/* The id by which tracepoints know the thread; zero if that is unknown. */
int saved_kernel_tid(struct saved_threads *saved, int tid);
