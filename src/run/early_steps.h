/*
 * A runtime's `step` reads the process, and a young one may have ended by the time that the stream
 * comes to its samples. So those are unwound once on arrival, for the sake of what is then kept.
 */
#pragma once

#include "run/lookahead.h"
#include "run/state.h"

void early_steps_take(struct hp_run *run, struct lookahead *lookahead, const struct chunk *chunk);
