/* The way of every record: into time order, to its whole stack, past the hooks, into the sink. */
#pragma once

#include "run/sink.h"
#include "script/engine.h"
#include "stream/readings.h"
#include "stream/stitch.h"

enum pace {
    PACE_NORMAL,
    PACE_CATCH_UP, /* samples and switches go past the hooks */
    PACE_FINISH,   /* so does everything else */
};

/* What the pipeline asks of the command that feeds it. Each function may be NULL. */
struct pipeline_source {
    void *context;
    /* Called between hook calls, soon after every engine_interrupt(). */
    enum pace (*attend)(void *context);
    /* How many of the records that a LOST record counts were samples. */
    uint64_t (*lost_samples)(void *context, int cpu, uint64_t records);
    /* Shown the samples after the hooks, while names and mappings are still as they were then. */
    void (*inspect)(void *context, const struct hp_sample *samples, int count);
};

/* The stream's state. A command fills in `source` and opens `sink` before it feeds anything. */
struct pipeline {
    struct event_set events;
    struct dso_set dsos;
    struct tasks *tasks;
    struct order *order;
    struct stitch *stitch;
    struct readings readings;
    struct hp_engine *engine;
    struct sink *sink;
    struct pipeline_source source;

    enum pace pace;
    int settled;        /* how much of the batch has been counted and written */
    uint64_t unnoticed; /* samples that went past the hooks since `lost` last fired for that */
};

/* The pipeline must not move afterwards. */
void pipeline_init(struct pipeline *pipeline);
void pipeline_destroy(struct pipeline *pipeline);

/* Takes over the chunk and handles all that is due by its horizon. Fails on a malformed record. */
int pipeline_feed(struct pipeline *pipeline, struct chunk *chunk);

/* The raw time at which a chunk would fire a timer, or TIME_NEVER. */
uint64_t pipeline_next_timer(const struct pipeline *pipeline);

/* Accounts for lost samples, in the counts, the file and the `lost` point. */
void pipeline_lose(struct pipeline *pipeline, uint64_t count, int cpu, uint64_t time);

/* What SIGUSR2 asks for: a snapshot of the window, or the next file of a series. */
void pipeline_cut(struct pipeline *pipeline);

/* After the last chunk: runs the timers up to the end, and finishes the file. */
int pipeline_finish(struct pipeline *pipeline, uint64_t end_time);
