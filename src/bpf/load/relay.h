/*
 * A filter on a tracepoint cannot simply return its verdict. That would hide the sample from every
 * other event there, and where the kernel skips the filter, it would keep the sample unjudged. So a
 * relay asks the filter, and sends a copy of what that keeps to an event of the filter's own.
 */
#pragma once

#include "bpf/load/skips.h"
#include "capture/relay_port.h"

/* Those that are attached. A zeroed list is empty. */
typedef ARRAY(struct relay) relay_list;

/* Finds the filter a place in one of them, or in a new one. `skips` has the tracker. */
int relays_connect(relay_list *relays, struct skips *skips, const struct target *target,
                   const struct relay_request *request, struct relay_port *port);
void relays_free(relay_list *relays, struct skips *skips);
