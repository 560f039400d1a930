/* Finds out how this machine's PMUs will take an event, by trying, as perf does. */
#pragma once

#include "capture/event_spec.h"
#include "capture/target.h"

/*
 * Settles the precision and the guests of each encoding, and drops those that cannot be sampled on
 * the target's CPUs. Fails if none is left, which lets a script or the default event fall back to
 * something else. The spec's attr must be complete.
 */
int hardware_negotiate(struct event_spec *spec, const struct target *target);
/* The same, for the calling thread on any CPU. */
int hardware_try(struct event_spec *spec);
