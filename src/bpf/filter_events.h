/* A filter where there is no kernel: maps in memory, and the events that it would have opened. */
#pragma once

#include "base/memory.h"
#include "bpf/session.h"

/* Whether an item of a list is the path of a filter. */
bool filter_events_is_path(const char *item);

/*
 * Appends the events that one item of a list stands for, in the syntax of -e. That is the item
 * itself, unless it is the path of a filter, which the session then loads.
 */
int filter_events_expand(struct hp_bpf *session, const char *item, string_list *events);
