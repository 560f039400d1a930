/* What keeps one event's kernel filter from hiding the samples of another. */
#pragma once

#include "capture/event_spec.h"
#include "capture/sampler.h"

bool filter_can_be_relayed(const struct event_spec *spec, const char *filter, bool is_in_group);
int filter_check_neighbours(const sampler_list *samplers);

/* Which rider can unwind the event's stacks in the kernel, without any change to its samples. */
enum hp_rider_kind rider_kind_for(const struct sampler *sampler, const struct event *event);
