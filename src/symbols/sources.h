/* Where the recorded code may be found. */
#pragma once

#include <time.h>

#include "stream/mappings.h"
#include "symbols/strays.h"

/* Read when the first name is asked for, so a command may fill it in late. */
struct symbol_sources {
    const struct dso_set *dsos;
    const char *symfs;   /* a directory that stands for the recorded machine's root; may be NULL */
    const char *arch;    /* of the recorded machine, as in `uname -m` */
    const char *release; /* likewise, as in `uname -r`; NULL when unknown */
    struct timespec saved_at;  /* when the recording was last written; zero when unknown */
    bool has_other_clock;      /* the samples are not timed by CLOCK_MONOTONIC */
    struct saved_names *saved; /* those in the recording; may be NULL */
    struct strays strays;
    bool live;         /* the recorded kernel and processes are the running ones */
    bool is_recording; /* so nothing may wait for a download */
};

/* NULL when the recording does not say. */
const struct build_id *sources_build_id(const struct symbol_sources *sources,
                                        const struct dso *dso);

/* Whether the running kernel is the recorded one, though perhaps in another boot. */
bool sources_share_kernel(const struct symbol_sources *sources);
