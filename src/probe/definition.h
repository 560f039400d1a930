/* A probe in the language of tracefs: the line for each site, and the format of the event. */
#pragma once

#include "base/buffer.h"
#include "probe/probe.h"
#include "stream/tracepoint.h"

/* Fails if an argument that was asked for is out of the reach of tracefs. */
int definition_check(const struct probe *probe);

/* Appends what follows the address in the site's line. */
void definition_append_fetches(struct buffer *line, const struct probe *probe,
                               const struct probe_site *site);

/* For an event that pairs its hits: the filter, made to spare those that it needs for that. */
char *definition_filter(const char *filter);

/* From the format that the kernel gave the event, the one that readers are to go by. */
struct tracepoint *definition_describe(const struct probe *probe, const struct tracepoint *defined);
