/* What this kernel and user can do: the checks of `hookperf doctor`. */
#pragma once

#include "base/ctypes.h"

/* Prints one row. `detail` is empty, or says what is wrong and how to mend it. */
void checkup_print(const char *subject, const char *verdict, const char *detail);

/* Prints a row for each ability. False if nothing at all can be recorded. */
bool checkup_run(void);

/* Makes each kind of mistake in a script, prints whether the run recovers, and returns that. */
bool self_test_run(void);
