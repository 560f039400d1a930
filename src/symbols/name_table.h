/* Names that a spec gives, in place of those from tasks and binaries. A zeroed table is empty. */
#pragma once

#include "base/intern.h"
#include "symbols/frame.h"

struct name_table {
    struct string_pool strings;
    struct table frames;  /* by process and address */
    struct table stacks;  /* of struct hp_frames, by id, with their inlined frames */
    struct table sources; /* likewise, by address: its inlined frames and its own */
    /* Of the latest sample. */
    const char *comm;
    uint32_t stack_id;
};

/* The frames name their addresses in every process. Unless the id is zero, they are that stack. */
void name_table_add_frames(struct name_table *names, const struct hp_frames *frames, uint32_t id);
/* The frame of a sample names its address in its own process, and elsewhere if nothing else does.
 */
void name_table_add_leaf(struct name_table *names, int pid, struct hp_frame leaf);
/* NULL if there is none. */
const struct hp_frame *name_table_find(const struct name_table *names, int pid, uint64_t address);
void name_table_free(struct name_table *names);
