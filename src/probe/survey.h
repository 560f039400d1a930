/* What can happen anywhere in a program. Of a library nothing is known: anyone may load it. */
#pragma once

#include "probe/libraries.h"

/* Whether one of its threads may be cancelled. */
bool survey_may_cancel(const struct libraries *libraries);

/* Whether it may do that, throw, or switch stacks. This reads all of a small program's code. */
bool survey_may_unwind(struct libraries *libraries);
