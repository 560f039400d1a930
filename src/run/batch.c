#include "run/batch.h"

#include "base/clock.h"
#include "run/pipeline.h"
#include "run/saving.h"

static inline bool is_for_file(const struct hp_run *run, const struct hp_sample *sample)
{
    return run->events.list.items[sample->event]->role == EVENT_RECORDED;
}

static void write_kept(struct hp_run *run, const struct hp_sample *sample,
                       const struct hp_sample *end)
{
    /* Neighbours in time are mostly neighbours in memory, and go to the sink together. */
    const char *span = NULL;
    size_t span_size = 0;
    uint64_t span_samples = 0;

    for (; sample < end; sample++) {
        const char *record = (const char *)sample->record;

        if (sample->verdict == HP_DROPPED || sample->verdict == HP_UNJUDGED ||
            !is_for_file(run, sample))
            continue;
        if (span && record != span + span_size) {
            sink_write(run->sink, span, span_size, span_samples);
            span_size = span_samples = 0;
        }
        span = record - span_size;
        span_size += sample->record->size;
        span_samples++;
    }
    if (span)
        sink_write(run->sink, span, span_size, span_samples);
}

void batch_commit(struct hp_run *run, int end)
{
    struct hp_stream *stream = &run->stream;
    struct hp_counts *counts = &run->info.counts;
    uint64_t tally[HP_UNJUDGED + 1] = {0};

    if (end <= run->committed)
        return;
    for (int i = run->committed; i < end; i++) {
        if (stream->samples[i].verdict != HP_KEPT)
            tally[stream->samples[i].verdict]++;
    }
    counts->samples += end - run->committed - tally[HP_DROPPED] - tally[HP_UNJUDGED];
    counts->dropped += tally[HP_DROPPED];
    counts->skipped += tally[HP_SKIPPED];
    counts->lost += tally[HP_UNJUDGED];
    run->unreported_skips += tally[HP_SKIPPED] + tally[HP_UNJUDGED];
    losses_add(&run->losses, tally[HP_UNJUDGED], "sample",
               "filter hooks were too slow to judge them; make them faster, or raise --backlog");
    if (sink_path(run->sink) || sink_keeps_window(run->sink))
        write_kept(run, stream->samples + run->committed, stream->samples + end);
    run->committed = end;
}

const struct record *batch_commit_to_present(struct hp_run *run)
{
    const struct hp_stream *stream = &run->stream;
    const struct record *current = NULL;

    if (stream->dispatching) {
        const struct hp_sample *sample = &stream->samples[stream->cursor];

        batch_commit(run, stream->cursor);
        if (run->committed == stream->cursor && is_for_file(run, sample))
            current = sample->record;
    }
    saving_commit_until(run, stream_time(stream));
    return current;
}

void batch_report_skipping(struct hp_run *run)
{
    struct hp_loss loss = {.count = run->unreported_skips, .cpu = -1, .reason = "skipped"};

    run->unreported_skips = 0;
    if (loss.count)
        pipeline_fire(run, HP_POINT_LOST, &loss);
}

/* Between hook calls: sees to whatever may have interrupted them, and sets the pace. */
static enum pace poll_source(struct hp_run *run)
{
    __atomic_store_n(&run->stream.interrupted, false, __ATOMIC_SEQ_CST);
    if (run->source->ops->poll)
        run->pace = run->source->ops->poll(run->source);
    if (run->pace == PACE_NORMAL)
        batch_report_skipping(run);
    pipeline_announce_files(run);
    return run->pace;
}

/* Moves the clock forward to a raw time, and fires the timers on the way. */
static void advance(struct hp_run *run, uint64_t time)
{
    if (run->narrowing && run->narrowing->until)
        time = MIN(time, run->narrowing->until);
    for (bool has_more = true; has_more && !run->stream.stopped && run->pace != PACE_SKIP_ALL &&
                               engine_next_timer(run->engine) <= MIN(time, TIME_NEVER - 1);) {
        has_more = engine_fire_timers(run->engine, time);
        poll_source(run);
    }
    stream_advance(&run->stream, time);
}

static void narrow_batch(struct hp_run *run)
{
    struct hp_stream *stream = &run->stream;
    int kept = 0;

    for (int i = 0; i < stream->count; i++) {
        const struct hp_sample *sample = &stream->samples[i];

        if (run_wants(run, sample->time, sample->pid, sample->tid))
            stream->samples[kept++] = *sample;
    }
    stream->count = kept;
}

static void lose_undelivered_calls(struct hp_run *run)
{
    const struct hp_stream *stream = &run->stream;
    uint64_t count = 0;

    for (int i = stream->call_cursor; i < stream->call_count; i++)
        count += !record_is_saved((const void *)stream->calls[i]);
    pipeline_lose_in_bpf(run, count, "call",
                         "the functions of hp.user fell too far behind the kernel; make them "
                         "faster, or raise --backlog");
}

static void deliver_calls(struct hp_run *run)
{
    struct hp_stream *stream = &run->stream;

    while (stream->call_cursor < stream->call_count && poll_source(run) == PACE_NORMAL) {
        uint64_t time = stream->calls[stream->call_cursor]->time;

        saving_commit(run, stream->call_cursor);
        sink_rotate_if_due(run->sink, time);
        advance(run, time);
        if (stream->stopped || !engine_deliver_calls(run->engine))
            break;
    }
    if (stream->stopped) {
        saving_commit_until(run, stream_time(stream));
    } else {
        saving_commit(run, stream->call_count);
        lose_undelivered_calls(run);
    }
    stream->call_cursor = stream->call_count = run->committed_calls = 0;
}

void batch_deliver(struct hp_run *run)
{
    struct hp_stream *stream = &run->stream;

    if (stream->call_count)
        deliver_calls(run);
    if (run->events.reads_counters)
        readings_to_increments(&run->readings, &run->events, stream->samples, stream->count);
    if (run->narrowing)
        narrow_batch(run);
    if (run->info.has_kernel && hp_shared(run->engine)->blanks_copies)
        saving_blank_copies(run);
    if (run->cgroups.are_sampled)
        run_cgroups_name(run, stream->samples, stream->count);
    while (stream->cursor < stream->count && !stream->stopped) {
        uint64_t time = stream->samples[stream->cursor].time;

        sink_rotate_if_due(run->sink, time);
        if (poll_source(run) == PACE_NORMAL)
            advance(run, time);
        if (stream->stopped)
            break;
        if (run->pace == PACE_NORMAL)
            engine_dispatch(run->engine, sink_rotation_time(run->sink));
        else
            engine_skip(run->engine);
        batch_commit(run, stream->cursor);
    }
    if (run->source->ops->inspect)
        run->source->ops->inspect(run->source, stream->samples, run->committed);
    quality_examine(run->naming, stream->samples, run->committed);
    stream->cursor = stream->count = run->committed = 0;
}

void batch_deliver_until(struct hp_run *run, uint64_t time)
{
    batch_deliver(run);
    if (poll_source(run) != PACE_SKIP_ALL && time)
        advance(run, time);
}
