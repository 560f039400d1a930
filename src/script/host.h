/*
 * What scripts can ask of the command that runs them. None of these may enter Lua. A command that
 * only loads scripts leaves them NULL, and the request then has no effect.
 */
#pragma once

#include "base/memory.h"
#include "script/surface.h"
#include "stream/mappings.h"

/* The event spec that stands for whatever the command line samples; in replay, for every event. */
#define HP_DEFAULT_EVENTS "default"

struct host {
    void *context;
    int (*add_event)(void *context, const struct hp_event_request *request, int_list *indexes);
    void (*release_event)(void *context, int index);
    void (*pause)(void *context, bool paused);
    void (*stop)(void *context);
    /* A space that has the address, from records that the stream has not reached; or NULL. */
    const struct space *(*look_ahead)(void *context, int pid, uint64_t address);
};

/* What the command does just before the hooks of `record_start` and `record_end`. May be NULL. */
struct prelude {
    void *context;
    int (*to_start)(void *context); /* a failure cancels the run */
    void (*to_end)(void *context);
};

/* What scripts can ask of the stage after them. */
struct downstream {
    void *context;
    /* Counts and passes on the batch's samples before `end`, whose verdicts are final. */
    void (*settle)(void *context, int end);
    int (*keep_last)(void *context, const char *window);
    bool (*keeps_window)(void *context);
    /* `path` may be NULL. Returns the path that was written. */
    const char *(*snapshot)(void *context, const char *path);
};
