#include "run/pipeline.h"

#include "base/clock.h"
#include "base/log.h"
#include "bpf/load/skips.h"
#include "bpf/session.h"
#include "run/batch.h"
#include "run/notify.h"
#include "run/saving.h"
#include "run/signals.h"
#include "script/stdio.h"
#include "stream/encode.h"
#include "stream/relayed.h"

/* How long the notice of a loss waits for the end of the run, and so for its total. */
#define LOSS_PATIENCE (10 * SECOND)

const struct features no_features;

const char *pipeline_snapshot(struct hp_run *run, const char *path)
{
    const struct record *current = batch_commit_to_present(run);

    stream_interrupt(&run->stream);
    /* A replayed script asks for the names of the live run's snapshots, which may be the input. */
    return sink_snapshot(run->sink, path, run->info.is_replay, stream_time(&run->stream), current);
}

void pipeline_fire(struct hp_run *run, enum hp_point point, const void *argument)
{
    if (!run->stream.stopped)
        engine_fire(run->engine, point, argument);
}

void pipeline_announce_files(struct hp_run *run)
{
    AUTO_ARRAY finished_files files = sink_take_finished(run->sink);

    array_each (file, &files) {
        AUTO_FREE char *contents = sink_describe_contents(file->samples, "", file->saved_events);

        if (!run->source->ops->is_simulated)
            log_notice("wrote %s (%s)", file->path, contents);
        engine_fire(run->engine, HP_POINT_SNAPSHOT, &(struct hp_file){file->path, file->samples});
        free(file->path);
    }
}

static inline int take_sample(struct hp_run *run, const struct record *record)
{
    struct hp_stream *stream = &run->stream;
    const struct event *event = event_set_owner(&run->events, record);
    struct hp_sample *sample = &stream->samples[stream->count];
    size_t copies = 1;

    if (!event || sample_decode(event, record, sample))
        return record_check(&run->events, record); /* which says why */
    if (event->is_relayed)
        relayed_sample_restore(event, sample);
    if (run->events.has_probes)
        copies = probe_samples_take(&run->probe_samples, run->tasks, event, sample);
    if (copies && event->unwound_registers && stacks_unwind_in_place(run->naming->stacks, sample))
        return -1;
    record = (const struct record *)sample->record;
    while (copies-- && !stream->stopped) {
        if (++stream->count == HP_BATCH_SIZE)
            batch_deliver(run);
        if (copies)
            sample_decode(event, record, &stream->samples[stream->count]);
    }
    return 0;
}

/* A batch that is half full ends between two times, so an event stays with its calls. */
static void take_call(struct hp_run *run, const struct hp_call_record *call)
{
    struct hp_stream *stream = &run->stream;
    int count = stream->call_count;

    if (stream->count || count == HP_BATCH_SIZE ||
        (count > HP_BATCH_SIZE / 2 && stream->calls[count - 1]->time != call->time))
        batch_deliver(run);
    stream->calls[stream->call_count++] = call;
}

static void take_from_hook(struct hp_run *run, const struct record *record)
{
    if (record->type == HP_RECORD_CALL)
        take_call(run, (const void *)record);
    else
        run->source->ops->note_stack(run->source, record);
}

static void take_saved(struct hp_run *run, const struct record *record)
{
    const struct hp_saved_event *event = (const void *)record;

    if (record->misc != HP_SAVED_EVENT)
        saving_take(run, record);
    else if (run_wants(run, event->time, event->pid, event->tid))
        take_call(run, (const void *)record);
}

void pipeline_add_loss(struct hp_run *run, const struct hp_loss *loss)
{
    struct hp_counts *counts = &run->info.counts;

    if (run->stream.stopped)
        return;
    if (strcmp(loss->reason, "skipped") == 0) {
        counts->samples += loss->count;
        counts->skipped += loss->count;
    } else {
        counts->lost += loss->count;
    }
    pipeline_fire(run, HP_POINT_LOST, loss);
}

void pipeline_lose_in_bpf(struct hp_run *run, uint64_t count, const char *what, const char *why)
{
    run->unreported_in_bpf += count;
    losses_add(&run->losses, count, what, why);
}

void pipeline_synchronize(struct hp_run *run)
{
    if (run->info.has_kernel) {
        engine_synchronize(run->engine);

        uint64_t skips = bpf_session_take_skips(run->info.bpf);
        pipeline_lose_in_bpf(run, skips, "event", SKIPS_CAUSE);
        hp_save_loss(run, skips, SKIPS_CAUSE, false);
        pipeline_lose_in_bpf(run, run->probe_samples.trampolines.unset, "call", TRAMPOLINES_CAUSE);
        pipeline_lose_in_bpf(run, run->probe_samples.unreadable, "call", UNREADABLE_CAUSE);
        run->probe_samples.trampolines.unset = run->probe_samples.unreadable = 0;
    }

    /* Even after hp.stop, since aggregations hold all that the kernel did until it was told. */
    struct hp_loss loss = {run->unreported_in_bpf, -1, "bpf"};
    run->unreported_in_bpf = 0;
    run->info.counts.lost += loss.count;
    run->info.lost_in_hooks += loss.count;
    if (loss.count)
        pipeline_fire(run, HP_POINT_LOST, &loss);
    if (run->info.has_kernel)
        losses_tell_overdue(&run->losses, LOSS_PATIENCE);
}

void pipeline_lose(struct hp_run *run, uint64_t count, int cpu, uint64_t time)
{
    AUTO_BUFFER struct buffer record = {0};
    struct encoder encoder = {&record, run->events.list.items[0], {time, -1, -1, cpu}};

    if (!count || run->stream.stopped ||
        (run->narrowing && !narrowing_has_time(run->narrowing, time)))
        return;
    encode_lost(&encoder, count);
    sink_write(run->sink, record.bytes, record.size, 0);
    losses_add(&run->losses, count, "sample",
               run->info.has_kernel
                   ? "a ring was full; make fewer, or enlarge the rings (-m) or --backlog"
                   : "the recorder's rings were full; record again with a larger -m");
    pipeline_add_loss(run, &(struct hp_loss){count, cpu, "ring"});
}

static int take_lost(struct hp_run *run, const struct record *record, const struct stamp *stamp)
{
    struct source *source = run->source;
    /* The other kind tells of samples that the hardware lost before they reached a ring. */
    bool is_of_ring = record->type == PERF_RECORD_LOST;

    if (record_check(&run->events, record))
        return -1;

    uint64_t count = is_of_ring ? ((const struct lost_record *)record)->count
                                : ((const struct lost_samples_record *)record)->count;
    if (is_of_ring && source->ops->lost_samples)
        count = source->ops->lost_samples(source, stamp->cpu, count);
    pipeline_lose(run, count, stamp->cpu, stamp->time);
    return 0;
}

/*
 * The kernel drops the event's samples until the next tick, and does not say how many. An idle CPU
 * has no ticks to reset the allowance, so its task is throttled at any rate.
 */
static void note_throttle(struct hp_run *run, const struct stamp *stamp)
{
    if (stamp->tid != 0 && run_wants(run, stamp->time, stamp->pid, stamp->tid))
        losses_add(&run->losses, 1, "sample burst",
                   "the kernel throttled the sampling, so busy code has too few samples; record "
                   "with a lower -F or a larger -c, or raise kernel.perf_event_max_sample_rate");
}

static int take_other(struct hp_run *run, const struct record *record)
{
    const struct event *owner = event_set_owner(&run->events, record);
    struct stamp stamp = record_stamp(&run->events, record);

    batch_deliver_until(run, stamp.time);
    if (run->stream.stopped)
        return 0;
    if ((record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE) &&
        ((stamp.time < run->first_enabled && !blocked_record_of(record)) ||
         !run_wants(run, stamp.time, stamp.pid, stamp.tid)))
        return 0;
    if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES)
        return take_lost(run, record, &stamp);
    if (record->type == PERF_RECORD_THROTTLE)
        note_throttle(run, &stamp);
    if (record->type == RECORD_CALLCHAIN_DEFERRED) /* for another recorder of the same task */
        return 0;
    if (tasks_apply(run->tasks, record))
        return -1;
    if (record->type == PERF_RECORD_MMAP2 && run->source->ops->note_mapping)
        run->source->ops->note_mapping(run->source, (const void *)record, stamp.time);
    if (!owner || owner->role == EVENT_RECORDED)
        sink_write(run->sink, record, record->size, 0);
    /* Looking at the blocked threads may itself have used up the time of a short run. */
    if (run->pace != PACE_SKIP_ALL || blocked_record_of(record))
        notify_record(run, record, &stamp);
    return 0;
}

/* The short way, for samples that lie side by side in time order. Returns whether it took any. */
static bool take_samples(struct hp_run *run, uint64_t horizon)
{
    struct hp_stream *stream = &run->stream;
    struct span span = order_peek(run->order, horizon);
    int count = samples_decode(&run->events, &span, stream->samples + stream->count,
                               HP_BATCH_SIZE - stream->count);

    if (!count)
        return false;
    order_skip(run->order, span.next);
    stream->count += count;
    if (stream->count == HP_BATCH_SIZE)
        batch_deliver(run);
    return true;
}

static const struct record *next_record(struct hp_run *run, uint64_t horizon)
{
    if (!run->events.defers)
        return order_pop(run->order, horizon);
    if (!run->stream.count && !run->stream.call_count)
        stitch_release(run->stitch);
    return stitch_pop(run->stitch, horizon);
}

int pipeline_feed(struct hp_run *run, struct chunk *chunk)
{
    const struct hp_stream *stream = &run->stream;
    uint64_t horizon = chunk->horizon;
    int result = 0;

    order_push(run->order, chunk);
    while (result == 0 && !stream->stopped) {
        if (!run->events.defers && !run->events.unwinds && !run->events.has_probes &&
            !run->events.has_relays && take_samples(run, horizon))
            continue;

        const struct record *record = next_record(run, horizon);
        if (!record)
            break;
        if (record->type == PERF_RECORD_SAMPLE)
            result = take_sample(run, record);
        else if (record_is_from_hook(record) && run->info.has_kernel)
            take_from_hook(run, record);
        else if (record_is_saved(record))
            take_saved(run, record);
        else
            result = take_other(run, record);
    }
    batch_deliver_until(run, horizon == TIME_NEVER ? 0 : stitch_horizon(run->stitch, horizon));
    order_release(run->order);
    stacks_release(run->naming->stacks);
    if (!run->info.has_kernel)
        pipeline_synchronize(run);
    if (horizon != TIME_NEVER)
        sink_rotate_if_due(run->sink, stream_time(&run->stream));
    pipeline_announce_files(run);
    return result;
}

uint64_t pipeline_next_timer(const struct hp_run *run)
{
    uint64_t timer = engine_next_timer(run->engine);

    /* A timer must not fire before an earlier sample that still waits for its deferred frames. */
    return stitch_horizon(run->stitch, timer) < timer ? TIME_NEVER : timer;
}

void pipeline_cut(struct hp_run *run)
{
    if (run->options->sink.rotation.enabled && !sink_keeps_window(run->sink))
        sink_rotate(run->sink, stream_time(&run->stream));
    else if (!sink_keeps_window(run->sink))
        log_notice("SIGUSR2 has no effect without --keep-last or --switch-output");
    else if (!pipeline_snapshot(run, NULL))
        log_error("no snapshot: %s", failure_message());
    pipeline_announce_files(run);
}

void pipeline_fire_test(struct hp_run *run)
{
    sink_begin(run->sink, &no_features, run->stream.origin);
    engine_fire(run->engine, HP_POINT_TEST, NULL);
    pipeline_announce_files(run);
}

void pipeline_wake_to_stop(void *context)
{
    struct hp_run *run = context;

    if (run->source->ops->wake)
        run->source->ops->wake(run->source, true);
    stream_interrupt(&run->stream);
}

void pipeline_flush(struct hp_run *run)
{
    sink_flush(run->sink);
    if (stdio_flush() || sink_error(run->sink))
        signals_request_stop();
}

int pipeline_finish(struct hp_run *run, uint64_t end_time)
{
    batch_deliver_until(run, end_time);
    batch_report_skipping(run);
    stream_advance(&run->stream, end_time);

    int result = sink_finish(run->sink, stream_time(&run->stream));
    AUTO_FREE char *cause = xstrdup(failure_message());

    run->info.output = sink_path(run->sink);
    pipeline_announce_files(run);
    return result ? fail("%s", cause) : 0;
}
