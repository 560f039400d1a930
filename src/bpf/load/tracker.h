/* Keeps the maps behind hp_is_target() true to the recording's target. */
#pragma once

#include "bpf/load/object.h"
#include "capture/target.h"

struct tracker;

struct tracker *tracker_new(const struct target *target);
void tracker_free(struct tracker *tracker);

/* Makes an object that is not yet loaded use the tracker's maps. */
int tracker_share(const struct tracker *tracker, struct hp_object *object);
struct target_maps tracker_maps(const struct tracker *tracker);

/* hp_is_target() is false except between these. Unless `late`, the workload is still held. */
int tracker_start(struct tracker *tracker, bool late);
void tracker_stop(struct tracker *tracker);
