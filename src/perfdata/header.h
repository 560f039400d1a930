/* What comes before the first record, in a file and in a pipe. */
#pragma once

#include "perfdata/features.h"

/* Appends everything up to the data. The structs are copies of what is at the given offsets. */
struct file_start {
    struct file_header header; /* at 0 */
    struct preamble preamble;
    uint64_t preamble_offset;
};

void header_encode_file(struct buffer *out, const struct event_set *events,
                        const struct features *features, struct file_start *start);

int header_encode_pipe(struct buffer *out, const struct event_set *events,
                       const struct features *features);
