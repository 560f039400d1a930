/*
 * Without BPF, the frame pointer and the link register of a blocked thread are hidden. They are
 * worked out from its stack, where a return address must follow a call of the function below it.
 */
#pragma once

#include "threads/attempt.h"

/* Moves the attempt out of innermost code that has neither unwind tables nor a frame, if it can. */
void deduce_way_out(struct attempt *attempt);

/* For an attempt that has stopped short. It is left as it was unless the code bears out more. */
void deduce_registers(struct attempt *attempt);
