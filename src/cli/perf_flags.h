/* The flags of perf record that --help does not show: those that change nothing, and those we lack.
 */
#pragma once

#include "cli/flags.h"

extern const struct flag perf_flags[];
