/*
 * Where a run's names come from: the recorded tasks and their binaries (recorded_names.c), or what
 * a spec has said (given_names.c).
 */
#pragma once

#include "run/quality.h"
#include "run/source.h"
#include "stream/saved_stacks.h"
#include "symbols/name_table.h"
#include "symbols/stacks.h"

struct naming;

/* What these return is valid until the next call of any. */
struct naming_ops {
    /* An address from BPF may be ahead of the stream, in a mapping that is still to come. */
    const struct hp_frames *(*address)(struct naming *naming, uint64_t address, int pid,
                                       bool in_kernel, enum hp_detail detail);
    /* The chain starts with its context. */
    const struct hp_frames *(*chain)(struct naming *naming, struct chain chain, int pid,
                                     enum hp_detail detail);
    const struct hp_frames *(*sample_stack)(struct naming *naming, const struct hp_sample *sample,
                                            enum hp_detail detail);
    /* Zero if it has none. `stacks` is the naming's own, or one from hp_stacks_new(). */
    uint32_t (*intern)(struct naming *naming, struct stacks *stacks, const struct hp_sample *sample,
                       enum hp_stack_identity identity);
    const struct hp_frames *(*stack)(struct naming *naming, struct stacks *stacks, uint32_t id,
                                     enum hp_detail detail);
    bool (*is_partial)(struct naming *naming, const struct hp_sample *sample);
    const char *(*comm)(struct naming *naming, int tid);
};

#define RECENT_LEAVES 1024

struct recent_leaf {
    const struct dso *dso;
    uint64_t file_offset;
    struct hp_frame frame;
};

struct naming {
    const struct naming_ops *ops;
    const struct event_set *events;
    const struct tasks *tasks;
    const struct hp_stream *stream;
    struct source *source;

    char *symfs; /* absolute, since names are looked up in the directory of whichever script asks */
    struct symbol_sources sources;
    struct symbolizer *symbolizer;
    struct stacks *stacks;
    struct table hook_ids; /* of struct hook_id, by the ids that kernel hooks gave their stacks */
    struct quality quality;
    struct name_table given;
    struct recent_leaf *recent_leaves; /* by a hash of the address; NULL until one is named */

    /* Where the operations put what they return. */
    location_list locations;
    frame_list frames;
    struct hp_frames result;
};

extern const struct naming_ops recorded_names, given_names;

/* The pointers outlive the result. `symfs` may be NULL. */
struct naming *naming_new(const struct event_set *events, const struct tasks *tasks,
                          const struct hp_stream *stream, struct source *source, const char *symfs);
void naming_free(struct naming *naming);

struct hook_id {
    uint32_t number; /* in `stacks` */
    uint64_t final_id;
    uint64_t next_id; /* a list from a final id through its provisional ones, which ends at zero */
};

/* `space` has the mappings of its process at that time. */
void naming_add_hook_stack(struct naming *naming, const struct hook_stack *stack,
                           const struct space *space);
/* The same for one that has this number in `stacks` already. */
void naming_add_hook_id(struct naming *naming, uint64_t id, uint64_t final_id, uint32_t number);

/* `frames`, as a result. */
static inline const struct hp_frames *naming_result(struct naming *naming)
{
    naming->result = (struct hp_frames){naming->frames.items, (int32_t)naming->frames.count};
    return &naming->result;
}
