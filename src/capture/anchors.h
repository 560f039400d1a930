/*
 * To switch between related tasks quickly, the kernel swaps their inherited events. The first task
 * to exit then closes the other's, which takes a uprobe out of a process that is still running.
 * Anchors are events that keep that from happening.
 */
#pragma once

#include "capture/target.h"
#include "probe/event.h"
#include "stream/tasks.h"

/* For the uprobe with that tracepoint id, in those files. Appends their descriptors. */
void anchors_open(int_list *anchors, uint64_t id, const inode_list *files,
                  const struct target *target, const int_list *threads);

/* At the end: gives a notice if there have been tasks that no anchor could cover. */
void anchors_explain(const struct target *target, const struct tasks *tasks);
