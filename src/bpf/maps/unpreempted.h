/*
 * While a thread is inside a system call on a map, the kernel skips the tracing programs of its
 * CPU, and goes on doing so if the thread is preempted there. No ordinary task preempts a real-time
 * one. Without the right to become that, the skipped runs are still counted.
 */
#pragma once

#include "base/ctypes.h"

/* For the rest of the block. */
#define UNPREEMPTED __attribute__((cleanup(cpu_release), unused)) const bool is_held = cpu_hold()

bool cpu_hold(void);
void cpu_release(const bool *is_held);
