/* Gives the events of a request their whole attrs, as this run and this user can have them. */
#pragma once

#include "capture/event_spec.h"
#include "capture/target.h"

struct spec_context {
    const struct target *target;
    const struct sampling *defaults;
    const struct filter_loader *loader;
    bool has_cgroups;
};

/* Appends to `specs`, which the caller frees whether or not this fails. */
int event_specs_prepare(const struct spec_context *context, const struct event_request *request,
                        event_specs *specs);
