/*
 * The files that a command is likely to map. A probe that is in one from the start misses nothing,
 * and one in a file that never comes costs little.
 */
#pragma once

#include "base/memory.h"

/* Their paths. Some may be there twice, or be no binaries. */
string_list forecast_files(char **command);
