/* What runtimes.c shares with runtime_steps.c and runtime_walks.c. */
#pragma once

#include "run/runtime_surface.h"
#include "run/state.h"

/* A runtime's file in one process. */
struct attachment {
    uint32_t number; /* zero if no module has taken it */
    int pid;
    uint64_t key;
    struct mapping mapping;
    uint64_t noted_time;
    bool is_new; /* it was mapped during the run */
    bool is_only_read;
    bool walks, steps;
    bool was_key_taken;
};

typedef ARRAY(struct attachment) attachment_list;

struct runtimes {
    struct hp_run *run;
    uint64_t alert_end;
    uint64_t own_key;        /* also that of a command before its exec */
    uint32_t own_modules;    /* how many scripts had added when it last started over */
    uint64_t refreshed_time; /* when a step last put the cached pages out of date */
    struct table unwanted;   /* the dsos that no module is for, by their indexes */
    attachment_list waiting; /* for Lua to be told of them */
    struct table by_pid;     /* of attachment_list */
    uint32_t last_number;    /* of an attachment */
    bool has_new_stepper;    /* since runtimes_take_stepped_keys() */

    /* While Lua is being called. */
    struct attachment *present;
    struct hp_file_symbol symbol;
    struct buffer *out;
};

static inline attachment_list *attachments_of(const struct runtimes *runtimes, int pid)
{
    return table_get(&runtimes->by_pid, pid);
}
