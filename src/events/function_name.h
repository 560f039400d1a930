/* Where a function's name ends, in a language whose names may hold blanks, slashes and commas. */
#pragma once

#include "base/ctypes.h"

/* The length of the name that `text` starts with. An offset, terms or arguments may follow it. */
size_t function_name_length(const char *text);

/* The length of a C++ operator's name, such as "operator<<", at `at` within `name`. Else zero. */
size_t function_name_operator(const char *name, const char *at);
