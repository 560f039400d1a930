/* Where a run's records come from: the kernel (live.c), a perf.data (file.c) or a spec (fed.c). */
#pragma once

#include "events/syntax.h"
#include "perfdata/features.h"
#include "run/surface.h"
#include "stream/hook_records.h"
#include "stream/mappings.h"
#include "stream/order.h"

enum pace {
    PACE_NORMAL,
    PACE_SKIP_SAMPLES, /* the hooks are behind, so samples and switches go past them */
    PACE_SKIP_ALL,     /* their time is up */
};

/* For a run that writes no file. */
extern const struct features no_features;

/* Each source's own state begins with this. */
struct source {
    const struct source_ops *ops;
    struct hp_run *run;
};

struct source_ops {
    bool has_kernel;   /* its records come in real time, and BPF programs run */
    bool is_simulated; /* the run writes no file, catches no signal and prints no summary */
    const char *default_output;

    /* The life cycle, in order. */
    int (*open)(struct source *source); /* before the scripts load */
    /* Optional. Before a script first needs them, or else after they have loaded. */
    int (*add_given_events)(struct source *source);
    int (*prepare)(struct source *source); /* after that */
    int (*begin)(struct source *source);   /* sets the clock's origin, before `record_start` */
    /* Starts the events, and gives what a file's header is to say. NULL on failure. */
    const struct features *(*start)(struct source *source);
    /* Optional. Lets the workload go. Returns an exit status, and leaves a message with it. */
    int (*launch)(struct source *source);
    /* Waits for records. The last chunk has the horizon TIME_NEVER. */
    struct chunk *(*next)(struct source *source);
    /* After the last chunk, or after a record that is malformed, whose message it completes. */
    int (*end)(struct source *source, bool is_malformed, uint64_t *end_time);
    int (*conclude)(struct source *source); /* before `record_end` */
    void (*close)(struct source *source);   /* optional; whatever has failed, before Lua closes */
    void (*free)(struct source *source);

    /* What scripts ask for. None of these may enter Lua, and all but the first are optional. */
    int (*add_event)(struct source *source, const struct event_request *request, int_list *indexes);
    void (*release_event)(struct source *source, int index);
    void (*pause)(struct source *source, bool paused);
    /* A space that has the address, from records that the stream has not reached; or NULL. */
    const struct space *(*look_ahead)(struct source *source, int pid, uint64_t address);
    /* Likewise, gives the naming the stack that a kernel hook gave this id. */
    void (*look_ahead_stack)(struct source *source, uint64_t id);
    struct hp_machine *(*machine)(struct source *source);

    /* What the pipeline asks. All are optional. */
    /* Called between hook calls, and soon after every stream_interrupt(). */
    enum pace (*poll)(struct source *source);
    /* Makes next() return soon, for good if `stop`. Safe in any thread and in a signal handler. */
    void (*wake)(struct source *source, bool stop);
    /* The process is about to end, in a signal handler: leaves nothing running. */
    void (*abandon)(struct source *source);
    /* How many of the records that a LOST record counts were samples. */
    uint64_t (*lost_samples)(struct source *source, int cpu, uint64_t records);
    /* Told of each mapping, once the tasks have it. */
    void (*note_mapping)(struct source *source, const struct mmap2_record *record, uint64_t time);
    /* Likewise of each record of stream/hook_stacks.h. */
    void (*note_stack)(struct source *source, const struct record *record);
    /* Shown the samples after the hooks, while names and mappings are still as they were then. */
    void (*inspect)(struct source *source, const struct hp_sample *samples, int count);
};
