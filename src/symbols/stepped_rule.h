/* What a runtime's `step` does at an address, in the form that the kernel's unwinder can follow. */
#pragma once

#include "stream/hook_stacks.h"
#include "symbols/unwind.h"

/* `frame` is one that is there. If that form cannot say it, the rule asks for a copy. */
struct hp_unwind_rule stepped_rule_at(struct symbolizer *symbolizer, const struct space *space,
                                      const struct location *location,
                                      const struct stepped_frame *frame);
