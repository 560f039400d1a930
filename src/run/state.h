/* The inside of a run. Only the files of this folder see it. */
#pragma once

#include "events/tracepoints.h"
#include "run/losses.h"
#include "run/prompt.h"
#include "run/quality.h"
#include "run/run.h"
#include "run/source.h"
#include "script/engine.h"
#include "stream/probe_samples.h"
#include "stream/readings.h"
#include "stream/stitch.h"
#include "symbols/name_table.h"
#include "symbols/stacks.h"

struct hp_run {
    const struct run_options *options;
    struct source *source;
    struct hp_engine *engine;
    struct sink *sink;
    struct prompt prompt;
    struct hp_run_info info;
    int stop_status; /* the first that a script gave to hp.stop */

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
    uint64_t unreported_skips;  /* samples that went past the hooks since `lost` last said so */
    uint64_t unreported_in_bpf; /* likewise, what hooks and BPF programs have lost */
    loss_list losses;
    bool has_told_of_32_bit_calls;

    /* For names.c. */
    char *symfs; /* absolute, since names are looked up in the directory of whichever script asks */
    struct symbol_sources symbol_sources;
    struct symbolizer *symbolizer;
    struct stacks *stacks;
    struct quality quality;
    struct table hook_stacks; /* their numbers there, by the ids that kernel hooks gave them */
    const struct name_table *name_table; /* unless NULL, all names come from there instead */

    /* Where the functions of surface.h put what they return. */
    struct {
        int_list index_list;
        struct hp_indexes indexes;
        struct hp_event_info event;
        struct buffer text;
        tracepoint_list tracepoints;
        struct hp_frame frame;
        frame_list frame_list;
        struct hp_frames frames;
    } results;

    struct hp_stream stream;
};
