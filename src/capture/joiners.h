/*
 * A probe that is open cannot be given more sites. So for a file that the target maps later it gets
 * a joiner: another probe with the same fields, whose samples pass for the first one's.
 */
#pragma once

#include "capture/sampler.h"

/* False unless there are new files for the sampler's probe. The joiner is still disabled. */
bool joiner_open(struct sampler *joiner, struct sampler *sampler, struct event *event,
                 const struct target *target, const ring_list *rings, struct event_set *events);
