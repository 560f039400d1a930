/* Records that bring a reader to the present state, for a file that starts in mid-recording. */
#pragma once

#include "stream/encode.h"
#include "stream/tasks.h"

void restate_tasks(const struct encoder *encoder, const struct tasks *tasks);
