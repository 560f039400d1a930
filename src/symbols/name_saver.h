/* Gathers the addresses in the samples of one file, and makes the section that names them. */
#pragma once

#include "base/buffer.h"
#include "stream/events.h"
#include "stream/tasks.h"
#include "symbols/symbolizer.h"

struct name_saver;

/*
 * `tasks` must be as of the records that are being added. For a file that `lags` behind them, the
 * saver instead follows the tasks in those records.
 */
struct name_saver *name_saver_new(const struct event_set *events, const struct tasks *tasks,
                                  bool lags, struct symbolizer *symbolizer);
void name_saver_free(struct name_saver *saver);

/* `records` are whole. */
void name_saver_add(struct name_saver *saver, const void *records, size_t size);
void name_saver_encode(struct name_saver *saver, struct buffer *section);
