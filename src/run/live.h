/* The state of `hookperf record`. record.c sets it up and takes it down; recording.c runs it. */
#pragma once

#include "bpf/session.h"
#include "capture/capture.h"
#include "capture/workload.h"
#include "cli/record_options.h"
#include "run/delivery.h"
#include "run/lookahead.h"
#include "run/pipeline.h"

struct recording {
    struct record_options options;
    struct workload workload;
    struct target target;
    struct pipeline pipeline;
    struct features features;
    struct samplers *samplers;
    int_list default_events; /* those of -e, or else the one that hookperf chose */
    struct hp_bpf *bpf;
    struct capture *_Atomic capture; /* read by signal handlers and other threads */
    struct delivery delivery;
    struct lookahead *lookahead; /* only while the capture thread's chunks are being fed */
    uint64_t looked_time;        /* when it was last refreshed */
    double looked_serial;        /* and in which hook call */

    bool wound_down; /* the events have stopped, and what follows from that is done */
    bool workload_ended_itself;
    bool catching_up;
    bool scripting_ended;
};

/* Connects scripts and the pipeline to the kernel's side of the recording. */
void recording_connect(struct recording *recording);

/* Makes sure of `default_events`. `wish` fills what the command line leaves open. */
int recording_need_default_events(struct recording *recording, const struct sampling *wish);

/* Asks the recording to end. Safe in a signal handler. */
void recording_stop(void *recording);

/* Makes the main thread attend to things soon. Safe in any thread. */
void recording_wake(void *recording);

/* Starts the events and the capture thread, but not yet the workload. */
int recording_start(struct recording *recording);

/* Feeds the pipeline until the recording is over, and finishes the file. */
int recording_run(struct recording *recording);
