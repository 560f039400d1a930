/* Fires the hooks for the records of tasks: `fork`, `exec`, `exit`, `switch` and `blocked`. */
#pragma once

#include "run/state.h"
#include "stream/decode.h"

/* After tasks_apply(), which has checked the record's size. */
void notify_record(struct hp_run *run, const struct record *record, const struct stamp *stamp);
