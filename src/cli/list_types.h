/* `hookperf list types`. */
#pragma once

#include "base/ctypes.h"

/* Prints a type of the program, or with NULL one of the kernel's or those that match a glob. */
int list_types(const char *text, const char *program, bool with_layout);
