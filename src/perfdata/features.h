/* The sections that describe a recording: its machine, its events, its binaries. */
#pragma once

#include "base/buffer.h"
#include "perfdata/format.h"
#include "stream/cursor.h"
#include "stream/events.h"
#include "stream/mappings.h"

/* A zeroed set has none. An empty section is an absent one. */
struct features {
    struct buffer sections[FEATURE_KNOWN_COUNT];
};

void features_free(struct features *features);

struct cursor features_section(const struct features *features, enum feature feature);
/* The caller frees it. Empty after an overrun. */
char *features_take_string(struct cursor *section);

/* This machine and its kernel, the command line, and the origin of the clock with its date. */
void features_describe_run(struct features *features, char **argv, uint64_t origin, uint64_t date);

/* The names and groups of the events that go to the file. */
void features_describe_events(struct features *features, const struct event_set *events);

/* The final build id section: what was known at the start, and every binary mapped since. */
void features_list_build_ids(struct buffer *out, const struct features *features,
                             const struct dso_set *dsos);
