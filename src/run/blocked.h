/* The threads that are blocked when a recording begins, which no event would ever tell of. */
#pragma once

#include "capture/target.h"
#include "run/state.h"
#include "stream/blocked.h"
#include "stream/decode.h"

/* Their records, at that raw time. The run's tasks must have their mappings. */
struct chunk *blocked_records(struct hp_run *run, const struct target *target, uint64_t time);

/* Fires `blocked` for such a record. */
void blocked_notify(struct hp_run *run, const struct blocked_record *record,
                    const struct stamp *stamp);
