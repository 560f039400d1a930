/* How a run ends: what it says, and its exit status. */
#pragma once

#include "run/pipeline.h"

/* Sends on what scripts have printed. False once stdout takes no more. */
bool outcome_flush_stdout(void);

/* One line on what was kept, and one for each kind of sample that hooks did not see. */
void outcome_summarize(const struct pipeline *pipeline);

/* Fires `record_end`, and returns the exit status. `failed` is for what has been reported. */
int outcome_conclude(struct pipeline *pipeline, bool failed);
