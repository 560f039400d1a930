/* How lua/hookperf/testing/stage drives the fed source. This header is also ffi.cdef text. */
#pragma once

#include "stream/sample.h"
#include "symbols/frame.h"

struct hp_event_info;
struct hp_run;

enum hp_fed_step {
    HP_FED_NONE,
    HP_FED_FIRE,
    HP_FED_ADVANCE, /* the samples that are queued, and the timers up to `time` */
    HP_FED_START,
    HP_FED_FINISH,
};

/* Lua sets a step and its arguments, and returns. The run takes the step, and calls Lua again. */
struct hp_fed {
    int32_t step; /* enum hp_fed_step */
    int32_t point;
    const void *argument;
    double time;
    bool live;
    const char *output; /* which Lua keeps for the whole run */
    uint64_t origin;
    double date; /* of that, in nanoseconds since 1970; zero when there is none */
    int32_t exit_status;
    bool has_started; /* set by the run; if a start leaves it false, hp_failure() says why */
};

struct hp_fed *hp_fed(struct hp_run *run);
/* Waits until the spec has sent something, and returns the socket. */
int hp_fed_wait(struct hp_run *run);

/* These return the new event's index. */
int32_t hp_fed_add_event(struct hp_run *run, const char *name);
/* An event has one layout, so a sample with other members needs a hidden twin of its event. */
int32_t hp_fed_add_layout(struct hp_run *run, int32_t event, const struct hp_event_info *layout);
void hp_fed_hide_events(struct hp_run *run);

/* Names the frames' addresses. With an id above zero, they are also that stack. */
void hp_fed_add_frames(struct hp_run *run, const struct hp_frames *frames, uint32_t stack_id);
/* Gives such a stack the ids that it had in kernel code too. */
void hp_fed_add_hook_stack(struct hp_run *run, uint64_t id, uint64_t final_id, uint32_t stack_id);
void hp_fed_add_cgroup(struct hp_run *run, uint64_t id, const char *path);
/* Queues the sample as a record; see encode_sample(). `comm` may be NULL, and `stack_id` zero. */
int hp_fed_add_sample(struct hp_run *run, const struct hp_sample *sample,
                      const struct hp_frame *leaf, const char *comm, uint32_t stack_id);
