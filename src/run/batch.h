/* Takes the batch of samples and calls past the timers and the hooks, and into the sink. */
#pragma once

#include "run/state.h"

/* Leaves the batch empty. */
void batch_deliver(struct hp_run *run);
/* Lets the hooks see everything before `time`, while names and mappings are as they were then. */
void batch_deliver_until(struct hp_run *run, uint64_t time);

/* Counts and writes the samples before `end`, whose verdicts are final. */
void batch_commit(struct hp_run *run, int end);
/*
 * The same for all that hooks are done with. Returns the sample that one is looking at, which
 * belongs in a snapshot whatever its verdict; or NULL.
 */
const struct record *batch_commit_to_present(struct hp_run *run);
/* Fires `lost` for the samples that have gone past the hooks. */
void batch_report_skipping(struct hp_run *run);
