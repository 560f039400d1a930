/* Instructions that treat the stack in a way that the kernel's trampoline does not survive. */
#pragma once

#include "probe/instructions.h"

/* As setjmp, vfork and dlsym do. Without an unwind table, any use of the stack may. */
bool reads_return_address(struct binary *binary, const struct instruction *instruction);

/* As a coroutine does. The kernel expects a thread's calls to return in order. */
bool switches_stacks(struct binary *binary, const struct instruction *instruction);
