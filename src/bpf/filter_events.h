/* A filter where there is no kernel: maps in memory, and the events that it would have opened. */
#pragma once

#include "bpf/session.h"
#include "events/syntax.h"

/* As event_items_parse(). The session loads each filter, whose events take its place. */
int filter_events_parse(struct hp_bpf *session, const struct event_request *request,
                        event_items *items);
