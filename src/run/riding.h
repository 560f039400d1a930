/*
 * When `--call-graph auto` has the kernel unwind. A frequent event does so from the start, in place
 * of copying. Any other keeps its copy, and its rider starts only if that proves not to be enough.
 */
#pragma once

#include "capture/samplers.h"
#include "run/hook_stacks.h"

struct hp_run;

/* The first two members are set by the owner, and the rest start as zeros. */
struct riding {
    struct hp_run *run;
    struct hook_stacks *stacks;
    bool was_tried[HP_RIDER_KINDS], has_started[HP_RIDER_KINDS];
    unsigned partial_stacks;
};

/* Before the events are opened. Without BPF, it leaves them as they are. */
void riding_prepare(struct riding *riding, struct samplers *samplers);
/* Between two chunks. It may enter Lua. */
void riding_start_if_needed(struct riding *riding);
