/* Closing events without waiting for the kernel, which takes a grace period for each tracepoint. */
#pragma once

#include "base/memory.h"

/* Up to this many are closed without a closer. */
#define TRACEPOINTS_WORTH_WAITING_FOR 8

/*
 * Starts a process that holds a copy of these descriptors, and nothing else, until the result is
 * closed. The caller closes its own first, so the wait falls to that process, which then ends.
 * Returns -1, with no message, if there can be none.
 */
int closer_start(int_list *descriptors);
