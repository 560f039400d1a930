/* Finds out whether a profile is poor, and says why in one closing line. */
#pragma once

#include "stream/sample.h"
#include "symbols/roots.h"

struct event;
struct naming;

enum name_cause {
    NAME_UNKNOWN,
    NAME_INTERPRETED, /* the frames are named, but are those of Python's interpreter */
    NAME_UNDESCRIBED, /* a runtime's module could not read what the frame is */
};

enum runtime {
    RUNTIME_UNKNOWN,
    RUNTIME_JAVA,
    RUNTIME_NODE,
};

/* What one examined sample lacks. */
struct flaw {
    struct location location; /* the frame to blame */
    uint64_t weight;          /* how many samples it stands for */
    uint8_t cause;            /* an enum stack_end, or for a name an enum name_cause */
    uint8_t runtime;          /* of the process */
    bool has_runtime_frame;
    bool follows_signal; /* the frame is the one that a signal has interrupted */
    const struct event *event;
};

typedef ARRAY(struct flaw) flaw_list;

/* Starts zeroed. Only what the run has used is judged, so that no binary is read for this alone. */
struct quality {
    bool uses_stacks, uses_leaves;
    bool has_unreadable_runtime; /* which has been told, and explains the rest */
    uint64_t seen, next;         /* samples; the next that is examined */
    /* By weight: those that have a user stack, and those whose names were used. */
    uint64_t stacks, named;
    flaw_list partial, unnamed;
};

/* While names and mappings are as they were at the samples' time. */
void quality_examine(struct naming *naming, const struct hp_sample *samples, int count);
void quality_report(const struct naming *naming);
void quality_free(struct quality *quality);
