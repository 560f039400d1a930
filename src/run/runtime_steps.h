/* Has the `step` of a runtime's module unwind the frames that have no rule. */
#pragma once

#include "symbols/symbolizer.h"

struct runtimes;

struct stepper runtime_steps_stepper(struct runtimes *runtimes);
/* Takes out of a chain the addresses of generated code for which a step has given frames. */
void runtime_steps_drop_addresses(struct runtimes *runtimes, const struct space *space,
                                  struct buffer *chain);
