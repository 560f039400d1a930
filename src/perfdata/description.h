/* What a recording says about itself, in a file's header or in the first records of a pipe. */
#pragma once

#include "perfdata/features.h"

#define ATTR_SIZE_LIMIT 4096
#define EVENT_COUNT_LIMIT 16384
#define SECTION_SIZE_LIMIT (64 << 20)

/* Start with only `events` and `dsos` set. */
struct description {
    struct event_set *events; /* one that the recording does not name has the name "" */
    struct dso_set *dsos;
    struct features features; /* those that are still true of a filtered copy */
    uint64_t feature_offsets[FEATURE_KNOWN_COUNT];
    struct buffer names;  /* the section that --names wrote */
    struct buffer notes;  /* on saved kernel hooks; whole once the reader is open */
    bool has_lost_names;  /* it lies outside the file */
    char *arch, *release; /* NULL when not recorded */
    bool by_hookperf;
    bool lacks_formats; /* of some tracepoints, which therefore have no fields */
    bool complete;
    uint64_t origin;         /* the raw time at which hookperf began; else zero */
    uint64_t end_time;       /* likewise, when it stopped */
    uint64_t start_time;     /* likewise; later than the origin in a snapshot or a rotated file */
    struct clock_data clock; /* zeroed if the file has no date */
};

void description_free(struct description *description);

/* Later kernels have longer attrs. What perf 6.1 does not know of them is left out. */
int description_add_event(struct description *description, const void *attr, size_t attr_size,
                          const loose_u64 *ids, size_t id_count);

bool description_wants_feature(uint64_t feature);
/* Takes over the contents of `section`. `offset` is for messages. */
void description_set_feature(struct description *description, enum feature feature,
                             struct buffer *section, uint64_t offset);

/* Takes in one of perf's own records. Those that describe nothing are passed over. */
int description_take_record(struct description *description, const struct record *record,
                            uint64_t offset);

/* Reads the features, once all have come. On failure, `offset` is that of the one at fault. */
int description_complete(struct description *description, uint64_t *offset);
