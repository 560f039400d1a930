/* The inside of a run. Only the files of this folder see it. */
#pragma once

#include "events/tracepoints.h"
#include "run/cgroups.h"
#include "run/definitions.h"
#include "run/losses.h"
#include "run/naming.h"
#include "run/prompt.h"
#include "run/run.h"
#include "run/source.h"
#include "script/engine.h"
#include "stream/probe_samples.h"
#include "stream/readings.h"
#include "stream/stitch.h"

struct hp_run {
    const struct run_options *options;
    struct source *source;
    const struct target *target; /* NULL without a kernel */
    struct hp_engine *engine;
    struct sink *sink;
    struct naming *naming;
    struct runtimes *runtimes; /* NULL until a live run takes stacks */
    struct prompt prompt;
    struct hp_run_info info;
    struct definitions definitions;
    struct run_cgroups cgroups;
    bool has_given_events;
    bool has_listed_blocked;
    uint64_t
        first_enabled; /* after -D. Switches come from the start, and earlier ones are dropped */
    uint64_t shown_at_launch; /* see stdio_shown() */
    int stop_status;          /* the first that a script gave to hp.stop */

    /* The pipeline's. */
    struct event_set events;
    struct dso_set dsos;
    struct tasks *tasks;
    struct order *order;
    struct stitch *stitch;
    struct readings readings;
    struct probe_samples probe_samples;
    const struct narrowing *narrowing; /* NULL unless only a part of the stream is wanted */
    enum pace pace;
    int committed;              /* how much of the batch has been counted and written */
    int committed_calls;        /* likewise, of its calls */
    uint64_t saved_events;      /* of kernel hooks, among those */
    uint64_t unreported_skips;  /* samples that went past the hooks since `lost` last said so */
    uint64_t unreported_in_bpf; /* likewise, what hooks and BPF programs have lost */
    loss_list losses;
    bool has_told_of_32_bit_calls;

    /* Where the functions of surface.h put what they return. */
    struct {
        int_list index_list;
        struct hp_indexes indexes;
        struct hp_event_info event;
        struct buffer text;
        tracepoint_list tracepoints;
        ARRAY(struct hp_thread) thread_list;
        struct string_pool thread_texts;
        struct hp_threads threads;
    } results;

    struct hp_stream stream;
};

/* Whether --pid, --comm and --time let that through. */
static inline bool run_wants(const struct hp_run *run, uint64_t time, int pid, int tid)
{
    return !run->narrowing || (narrowing_has_time(run->narrowing, time) &&
                               narrowing_has_task(run->narrowing, run->tasks, pid, tid));
}

/* Makes `runtimes`, unless there are to be none, and returns it. */
struct runtimes *run_need_runtimes(struct hp_run *run);

/* As shared_flags_release(). The first call also adds the events of the command line. */
int run_release_flags(struct hp_run *run, enum flag_need need);
