/* The samples that a relay has copied from a tracepoint; see bpf/load/relay.h. */
#pragma once

#include "stream/events.h"
#include "stream/sample.h"

/* Makes the record, and `sample`, what the tracepoint itself would have given. */
void relayed_sample_restore(const struct event *event, struct hp_sample *sample);
