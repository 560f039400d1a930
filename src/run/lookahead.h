/*
 * The stream lags the present, and BPF does not: a map may hold addresses from a process that the
 * stream has yet to hear of. This stands between the capture thread and the pipeline, and finds
 * such a mapping among the records that are still to come.
 */
#pragma once

#include "capture/capture.h"
#include "stream/hook_records.h"
#include "stream/tasks.h"

struct lookahead;

struct lookahead *lookahead_new(struct capture *capture, const struct event_set *events,
                                const struct tasks *tasks);
void lookahead_free(struct lookahead *lookahead);

/* As capture_take(). Only if `keep_notes` can the chunk's mappings be found afterwards. */
struct chunk *lookahead_take(struct lookahead *lookahead, bool keep_notes);
/* As capture_backlog(). */
size_t lookahead_backlog(const struct lookahead *lookahead);

/* Takes in what has happened up to now. */
void lookahead_refresh(struct lookahead *lookahead);
/* A space in which the process has the address mapped, or NULL. Valid until the next call. */
const struct space *lookahead_find(struct lookahead *lookahead, int pid, uint64_t address);
/* NULL unless a kernel hook has sent that stack, and the stream has not yet come to it. */
const struct hp_stack_record *lookahead_find_stack(const struct lookahead *lookahead, uint64_t id);
