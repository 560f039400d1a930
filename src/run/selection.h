/* hp.event in replay: finds the recorded events that the same call would have opened live. */
#pragma once

#include "bpf/session.h"
#include "events/syntax.h"
#include "stream/events.h"

/* Start with only the first three set. */
struct selection {
    struct event_set *events;
    const char *input_name;
    struct hp_bpf *bpf;
    bool may_rename;     /* the names have not been written anywhere yet */
    struct table claims; /* by event index: the options of the call that first selected it */
};

/* Names the events that the recording left unnamed, after what they count. */
void selection_name_events(struct event_set *events);

/* Appends to `indexes`. Fails if the recording lacks one of the events. */
int selection_add(struct selection *selection, const struct event_request *request,
                  int_list *indexes);
void selection_free(struct selection *selection);
