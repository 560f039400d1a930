/* Finds the parts of a recording: its events, its features and its records. */
#pragma once

#include "perfdata/description.h"
#include "perfdata/input.h"

enum file_condition {
    FILE_WHOLE,
    FILE_UNFINISHED,  /* its recorder was killed, or is still running */
    FILE_CUT_IN_DATA, /* records are missing */
    FILE_CUT_IN_TRAILER,
};

struct layout {
    enum file_condition condition;
    bool is_pipe;        /* the description is still to come, as records */
    bool lacks_features; /* some or all of those that it should have */
};

/* Leaves the input at the first record, and ending after the last. */
int layout_read(struct layout *layout, struct input *input, struct description *description);
