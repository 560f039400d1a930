/* Finds out whether a profile is poor, and says why in one closing line. */
#pragma once

#include "stream/sample.h"
#include "symbols/roots.h"

struct naming;

/* What one examined sample lacks. */
struct flaw {
    struct location location; /* the frame to blame */
    uint64_t weight;          /* how many samples it stands for */
    uint8_t cause;            /* an enum stack_end, or for a name an enum name_cause */
    uint8_t runtime;          /* of the process */
};

typedef ARRAY(struct flaw) flaw_list;

/* Starts zeroed. Only what the run has used is judged, so that no binary is read for this alone. */
struct quality {
    bool uses_stacks, uses_leaves;
    uint64_t seen, next; /* samples; the next that is examined */
    uint64_t examined;   /* by weight */
    flaw_list partial, unnamed;
};

/* While names and mappings are as they were at the samples' time. */
void quality_examine(struct naming *naming, const struct hp_sample *samples, int count);
void quality_report(const struct naming *naming);
void quality_free(struct quality *quality);
