/*
 * LLVM drops the result of a private function if no caller needs it or it is always the same, and
 * before version 15 leaves no sign of that. The code of the callers tells.
 */
#pragma once

#include "probe/binary.h"

/* Whether some caller reads the result, or the function is only called through pointers. */
bool result_is_needed(struct binary *binary, uint64_t entry);
