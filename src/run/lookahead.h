/*
 * The stream lags the present, and BPF does not: a map may hold addresses from a process that the
 * stream has yet to hear of. This stands between the capture thread and the pipeline, and finds
 * such a mapping among the records that are still to come.
 */
#pragma once

#include "capture/capture.h"
#include "stream/tasks.h"

struct lookahead;

/* `on_arrival` is shown each chunk once its mappings can be found, if notes are kept. */
struct lookahead *lookahead_new(struct capture *capture, const struct event_set *events,
                                const struct tasks *tasks,
                                void (*on_arrival)(void *context, const struct chunk *chunk),
                                void *context);
void lookahead_free(struct lookahead *lookahead);

/* As capture_take(). Only if `keep_notes` can the chunk's mappings be found afterwards. */
struct chunk *lookahead_take(struct lookahead *lookahead, bool keep_notes);
/* As capture_backlog(). */
size_t lookahead_backlog(const struct lookahead *lookahead);

/* Takes in what has happened up to now. */
void lookahead_refresh(struct lookahead *lookahead);
/* A space in which the process has the address mapped, or NULL. Valid until the next call. */
const struct space *lookahead_find(struct lookahead *lookahead, int pid, uint64_t address);
/* All that the process has mapped at a time which the stream has not passed. Likewise valid. */
const struct space *lookahead_space(struct lookahead *lookahead, int pid, uint64_t time);
