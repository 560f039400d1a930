/* A census of the target whose stacks have the frames of runtimes too. */
#pragma once

#include "run/state.h"
#include "threads/census.h"

/* As census_take(). It enters Lua. If `is_afresh`, the modules attach again. */
struct census run_take_census(struct hp_run *run, const struct target *target, bool is_afresh);
/* As census_unwind(). The chains are left without positions. */
void run_unwind_census(struct hp_run *run, struct census *census, const struct tasks *tasks);
