/* A rule of unwinding in the form that the kernel's unwinder can follow: see hook_stacks.h. */
#pragma once

#include "stream/hook_stacks.h"
#include "symbols/symbolizer.h"

/* What unwind() does at that location. If that form cannot say it, the rule asks for a copy. */
struct hp_unwind_rule kernel_rule_at(struct symbolizer *symbolizer,
                                     const struct location *location);
/* That of a function which has no frame yet, or no longer. */
struct hp_unwind_rule kernel_rule_at_entry(const struct arch_registers *arch);
/* While it is in its call. */
extern const struct hp_unwind_rule kernel_rule_of_python_stub;
