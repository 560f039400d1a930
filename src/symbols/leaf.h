/*
 * On aarch64 a function that calls nothing keeps its return address in a register, so the kernel's
 * walk by frame pointers misses its caller. perf and hookperf sample that register beside the
 * chain.
 */
#pragma once

#include "stream/chain.h"
#include "stream/events.h"
#include "symbols/symbolizer.h"

/* The sample's chain; or, if it lacks that caller, a copy in `scratch` that has it. */
struct chain leaf_restore_caller(struct symbolizer *symbolizer, const struct space *space,
                                 const struct event *event, const struct hp_sample *sample,
                                 struct buffer *scratch);
