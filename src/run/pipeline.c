#include "run/pipeline.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "stream/encode.h"

static inline bool is_for_file(const struct pipeline *pipeline, const struct hp_sample *sample)
{
    return pipeline->events.list.items[sample->event]->role == EVENT_RECORDED;
}

static void write_kept(struct pipeline *pipeline, const struct hp_sample *sample,
                       const struct hp_sample *end)
{
    /* Neighbours in time are mostly neighbours in memory, and go to the sink together. */
    const char *span = NULL;
    size_t span_size = 0;
    uint64_t span_samples = 0;

    for (; sample < end; sample++) {
        const char *record = (const char *)sample->record;

        if (sample->verdict == HP_DROPPED || sample->verdict == HP_UNJUDGED ||
            !is_for_file(pipeline, sample))
            continue;
        if (span && record != span + span_size) {
            sink_write(pipeline->sink, span, span_size, span_samples);
            span_size = span_samples = 0;
        }
        span = record - span_size;
        span_size += sample->record->size;
        span_samples++;
    }
    if (span)
        sink_write(pipeline->sink, span, span_size, span_samples);
}

static void settle(void *context, int end)
{
    struct pipeline *pipeline = context;
    struct hp_shared *shared = &pipeline->engine->shared;
    struct hp_counts *counts = &shared->counts;
    uint64_t tally[HP_UNJUDGED + 1] = {0};

    if (end <= pipeline->settled)
        return;
    for (int i = pipeline->settled; i < end; i++) {
        if (shared->samples[i].verdict != HP_KEPT)
            tally[shared->samples[i].verdict]++;
    }
    counts->samples += end - pipeline->settled - tally[HP_DROPPED] - tally[HP_UNJUDGED];
    counts->dropped += tally[HP_DROPPED];
    counts->skipped += tally[HP_SKIPPED];
    counts->lost += tally[HP_UNJUDGED];
    pipeline->unnoticed += tally[HP_SKIPPED] + tally[HP_UNJUDGED];
    if (sink_wants_records(pipeline->sink))
        write_kept(pipeline, shared->samples + pipeline->settled, shared->samples + end);
    pipeline->settled = end;
}

static uint64_t stream_time(const struct pipeline *pipeline)
{
    const struct hp_shared *shared = &pipeline->engine->shared;

    return shared->dispatching ? shared->samples[shared->cursor].time
                               : shared->origin + (uint64_t)shared->now;
}

static int keep_last(void *context, const char *window)
{
    struct pipeline *pipeline = context;
    struct extent extent;

    if (extent_parse(window, &extent))
        return -1;
    sink_keep_last(pipeline->sink, extent);
    return 0;
}

static bool keeps_window(void *context)
{
    return sink_keeps_window(((struct pipeline *)context)->sink);
}

static const char *snapshot(void *context, const char *path)
{
    struct pipeline *pipeline = context;
    const struct hp_shared *shared = &pipeline->engine->shared;
    const struct record *current = NULL;

    /* The sample that a hook is looking at belongs in the snapshot, whatever its verdict will be.
     */
    if (shared->dispatching) {
        const struct hp_sample *sample = &shared->samples[shared->cursor];

        settle(pipeline, shared->cursor);
        if (pipeline->settled == shared->cursor && is_for_file(pipeline, sample))
            current = sample->record;
    }
    engine_interrupt(pipeline->engine);
    return sink_snapshot(pipeline->sink, path, stream_time(pipeline), current);
}

void pipeline_init(struct pipeline *pipeline)
{
    *pipeline = (struct pipeline){0};
    pipeline->tasks = tasks_new(&pipeline->dsos);
    pipeline->order = order_new(&pipeline->events);
    pipeline->stitch = stitch_new(&pipeline->events, pipeline->order);
    pipeline->sink = sink_new(&pipeline->events, pipeline->tasks);
    pipeline->engine = engine_new(&pipeline->events, pipeline->tasks);
    pipeline->engine->downstream =
        (struct downstream){pipeline, settle, keep_last, keeps_window, snapshot};
}

void pipeline_destroy(struct pipeline *pipeline)
{
    engine_free(pipeline->engine);
    sink_free(pipeline->sink);
    readings_free(&pipeline->readings);
    stitch_free(pipeline->stitch);
    order_free(pipeline->order);
    tasks_free(pipeline->tasks);
    dso_set_free(&pipeline->dsos);
    event_set_free(&pipeline->events);
}

static void notify(struct pipeline *pipeline, enum hp_point point, const void *argument)
{
    if (!pipeline->engine->shared.stopped)
        engine_fire(pipeline->engine, point, argument);
}

static void report_skipping(struct pipeline *pipeline)
{
    struct hp_loss loss = {.count = pipeline->unnoticed, .cpu = -1, .reason = "skipped"};

    pipeline->unnoticed = 0;
    if (loss.count)
        notify(pipeline, HP_POINT_LOST, &loss);
}

/* Only the files that are finished by now, since a hook may add more. */
static void announce_files(struct pipeline *pipeline)
{
    struct finished_file file;

    for (size_t left = sink_count_finished(pipeline->sink);
         left && sink_take_finished(pipeline->sink, &file); left--) {
        log_notice("wrote %s (%" PRIu64 " sample%s)", file.path, file.samples,
                   file.samples == 1 ? "" : "s");
        engine_fire(pipeline->engine, HP_POINT_SNAPSHOT,
                    &(struct hp_file){file.path, file.samples});
        free(file.path);
    }
}

static enum pace attend(struct pipeline *pipeline)
{
    if (pipeline->source.attend)
        pipeline->pace = pipeline->source.attend(pipeline->source.context);
    if (pipeline->pace == PACE_NORMAL)
        report_skipping(pipeline);
    announce_files(pipeline);
    return pipeline->pace;
}

static void deliver_batch(struct pipeline *pipeline)
{
    struct hp_shared *shared = &pipeline->engine->shared;

    if (pipeline->events.reads_counters)
        readings_apply(&pipeline->readings, &pipeline->events, shared->samples, shared->count);
    while (shared->cursor < shared->count && !shared->stopped) {
        sink_rotate_if_due(pipeline->sink, shared->samples[shared->cursor].time);
        if (attend(pipeline) == PACE_NORMAL)
            engine_dispatch(pipeline->engine, sink_rotation_time(pipeline->sink));
        else
            engine_skip(pipeline->engine);
        settle(pipeline, shared->cursor);
    }
    if (pipeline->source.inspect)
        pipeline->source.inspect(pipeline->source.context, shared->samples, pipeline->settled);
    shared->cursor = shared->count = pipeline->settled = 0;
}

/* Lets the hooks see everything before `time`, while names and mappings are as they were then. */
static void catch_up(struct pipeline *pipeline, uint64_t time)
{
    deliver_batch(pipeline);
    if (attend(pipeline) != PACE_FINISH && time)
        engine_advance(pipeline->engine, time);
}

static inline int take_sample(struct pipeline *pipeline, const struct record *record)
{
    struct hp_shared *shared = &pipeline->engine->shared;
    const struct event *event = event_set_owner(&pipeline->events, record);

    if (!event)
        return fail("a sample belongs to none of the recording's events");
    if (sample_decode(event, record, &shared->samples[shared->count]))
        return -1;
    if (++shared->count == HP_BATCH_SIZE)
        deliver_batch(pipeline);
    return 0;
}

static void notify_task(struct pipeline *pipeline, enum hp_point point, int pid, int tid)
{
    const struct task *task = tasks_find(pipeline->tasks, tid);
    struct hp_task_event event = {
        .pid = pid,
        .tid = tid,
        .ppid = task ? task->ppid : -1,
        .comm = task && task->named ? task->comm : NULL,
    };

    notify(pipeline, point, &event);
}

static void notify_switch(struct pipeline *pipeline, const struct record *record,
                          const struct stamp *stamp)
{
    struct hp_switch_event event = {
        .pid = stamp->pid,
        .tid = stamp->tid,
        .cpu = stamp->cpu,
        .out = record->misc & PERF_RECORD_MISC_SWITCH_OUT,
        .preempt = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
    };

    if (pipeline->pace == PACE_NORMAL)
        notify(pipeline, HP_POINT_SWITCH, &event);
}

/* tasks_apply() has checked the record's size. */
static void notify_record(struct pipeline *pipeline, const struct record *record,
                          const struct stamp *stamp)
{
    const struct task_record *task = (const void *)record;
    const struct comm_record *comm = (const void *)record;

    switch (record->type) {
    case PERF_RECORD_FORK:
        /* Without a time it is no event, but stands for a task from before the recording. */
        if (task->time)
            notify_task(pipeline, HP_POINT_FORK, task->pid, task->tid);
        break;
    case PERF_RECORD_EXIT:
        notify_task(pipeline, HP_POINT_EXIT, task->pid, task->tid);
        break;
    case PERF_RECORD_COMM:
        if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
            notify_task(pipeline, HP_POINT_EXEC, comm->pid, comm->tid);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        notify_switch(pipeline, record, stamp);
        break;
    }
}

void pipeline_lose(struct pipeline *pipeline, uint64_t count, int cpu, uint64_t time)
{
    AUTO_BUFFER struct buffer record = {0};
    struct encoder encoder = {&record, pipeline->events.list.items[0], {time, -1, -1, cpu}};

    if (!count)
        return;
    pipeline->engine->shared.counts.lost += count;
    encode_lost(&encoder, count);
    sink_write(pipeline->sink, record.bytes, record.size, 0);
    notify(pipeline, HP_POINT_LOST, &(struct hp_loss){count, cpu, "ring"});
}

static int take_lost(struct pipeline *pipeline, const struct lost_record *record,
                     const struct stamp *stamp)
{
    const struct pipeline_source *source = &pipeline->source;

    if (record_check(&pipeline->events, &record->header))
        return -1;
    pipeline_lose(pipeline,
                  source->lost_samples
                      ? source->lost_samples(source->context, stamp->cpu, record->count)
                      : record->count,
                  stamp->cpu, stamp->time);
    return 0;
}

/* These are lost in the hardware, before they reach a ring. */
static int take_lost_samples(struct pipeline *pipeline, const struct lost_samples_record *record,
                             const struct stamp *stamp)
{
    if (record_check(&pipeline->events, &record->header))
        return -1;
    pipeline_lose(pipeline, record->count, stamp->cpu, stamp->time);
    return 0;
}

static int take_other(struct pipeline *pipeline, const struct record *record)
{
    const struct event *owner = event_set_owner(&pipeline->events, record);
    struct stamp stamp = record_stamp(&pipeline->events, record);

    catch_up(pipeline, stamp.time);
    if (pipeline->engine->shared.stopped)
        return 0;
    if (record->type == PERF_RECORD_LOST)
        return take_lost(pipeline, (const void *)record, &stamp);
    if (record->type == PERF_RECORD_LOST_SAMPLES)
        return take_lost_samples(pipeline, (const void *)record, &stamp);
    if (record->type == RECORD_CALLCHAIN_DEFERRED) /* for another recorder of the same task */
        return 0;
    if (tasks_apply(pipeline->tasks, record))
        return -1;
    if (!owner || owner->role == EVENT_RECORDED)
        sink_write(pipeline->sink, record, record->size, 0);
    if (pipeline->pace != PACE_FINISH)
        notify_record(pipeline, record, &stamp);
    return 0;
}

/* The short way, for samples that lie side by side in time order. Returns whether it took any. */
static bool take_samples(struct pipeline *pipeline, uint64_t horizon)
{
    struct hp_shared *shared = &pipeline->engine->shared;
    struct span span = order_peek(pipeline->order, horizon);
    int count = samples_decode(&pipeline->events, &span, shared->samples + shared->count,
                               HP_BATCH_SIZE - shared->count);

    if (!count)
        return false;
    order_skip(pipeline->order, span.next);
    shared->count += count;
    if (shared->count == HP_BATCH_SIZE)
        deliver_batch(pipeline);
    return true;
}

static const struct record *next_record(struct pipeline *pipeline, uint64_t horizon)
{
    if (!pipeline->events.defers)
        return order_pop(pipeline->order, horizon);
    if (!pipeline->engine->shared.count)
        stitch_release(pipeline->stitch);
    return stitch_pop(pipeline->stitch, horizon);
}

int pipeline_feed(struct pipeline *pipeline, struct chunk *chunk)
{
    const struct hp_shared *shared = &pipeline->engine->shared;
    uint64_t horizon = chunk->horizon;
    int result = 0;

    order_push(pipeline->order, chunk);
    while (result == 0 && !shared->stopped) {
        if (!pipeline->events.defers && take_samples(pipeline, horizon))
            continue;

        const struct record *record = next_record(pipeline, horizon);
        if (!record)
            break;
        result = record->type == PERF_RECORD_SAMPLE ? take_sample(pipeline, record)
                                                    : take_other(pipeline, record);
    }
    catch_up(pipeline, horizon == TIME_NEVER ? 0 : stitch_horizon(pipeline->stitch, horizon));
    order_release(pipeline->order);
    if (horizon != TIME_NEVER)
        sink_rotate_if_due(pipeline->sink, stream_time(pipeline));
    announce_files(pipeline);
    return result;
}

uint64_t pipeline_next_timer(const struct pipeline *pipeline)
{
    uint64_t timer = engine_next_timer(pipeline->engine);

    /* One that is behind a sample without its frames has to wait with it. */
    return stitch_horizon(pipeline->stitch, timer) < timer ? TIME_NEVER : timer;
}

void pipeline_cut(struct pipeline *pipeline)
{
    if (!sink_keeps_window(pipeline->sink))
        sink_rotate(pipeline->sink, stream_time(pipeline));
    else if (!snapshot(pipeline, NULL))
        log_error("no snapshot: %s", failure_message());
    announce_files(pipeline);
}

int pipeline_finish(struct pipeline *pipeline, uint64_t end_time)
{
    struct hp_shared *shared = &pipeline->engine->shared;

    catch_up(pipeline, end_time);
    report_skipping(pipeline);
    /* A script that stopped the run ended it at that point of the stream. */
    if (!shared->stopped)
        shared->now = MAX(shared->now, (double)(int64_t)(end_time - shared->origin));

    int result = sink_finish(pipeline->sink, stream_time(pipeline));
    AUTO_FREE char *cause = xstrdup(failure_message());

    shared->output = sink_path(pipeline->sink);
    announce_files(pipeline);
    return result ? fail("%s", cause) : 0;
}
