#include "run/pipeline.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "bpf/load/skips.h"
#include "bpf/session.h"
#include "run/blocked.h"
#include "run/runtimes.h"
#include "run/saving.h"
#include "run/signals.h"
#include "script/stdio.h"
#include "stream/encode.h"
#include "stream/relayed.h"

/* How long the notice of a loss waits for the end of the run, and so for its total. */
#define LOSS_PATIENCE (10 * SECOND)

const struct features no_features;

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

static void count_samples(struct hp_counts *counts, enum hp_verdict verdict, uint64_t count)
{
    counts->samples += verdict == HP_KEPT || verdict == HP_SKIPPED ? count : 0;
    counts->dropped += verdict == HP_DROPPED ? count : 0;
    counts->skipped += verdict == HP_SKIPPED ? count : 0;
    counts->lost += verdict == HP_UNJUDGED ? count : 0;
}

void pipeline_commit(struct hp_run *run, int end)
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
    tally[HP_KEPT] =
        end - run->committed - tally[HP_DROPPED] - tally[HP_SKIPPED] - tally[HP_UNJUDGED];
    for (int verdict = 0; verdict <= HP_UNJUDGED; verdict++)
        count_samples(counts, verdict, tally[verdict]);
    run->unreported_skips += tally[HP_SKIPPED] + tally[HP_UNJUDGED];
    losses_add(&run->losses, tally[HP_UNJUDGED], "sample",
               "filter hooks were too slow to judge them; make them faster, or raise --backlog");
    if (sink_path(run->sink) || sink_keeps_window(run->sink))
        write_kept(run, stream->samples + run->committed, stream->samples + end);
    run->committed = end;
}

const char *pipeline_snapshot(struct hp_run *run, const char *path)
{
    const struct hp_stream *stream = &run->stream;
    const struct record *current = NULL;

    /* The sample that a hook is looking at belongs in the snapshot, whatever its verdict. */
    if (stream->dispatching) {
        const struct hp_sample *sample = &stream->samples[stream->cursor];

        pipeline_commit(run, stream->cursor);
        if (run->committed == stream->cursor && is_for_file(run, sample))
            current = sample->record;
    }
    saving_commit_until(run, stream_time(stream));
    stream_interrupt(&run->stream);
    /* A replayed script asks for the names of the live run's snapshots, which may be the input. */
    return sink_snapshot(run->sink, path, run->info.is_replay, stream_time(&run->stream), current);
}

void pipeline_fire(struct hp_run *run, enum hp_point point, const void *argument)
{
    if (!run->stream.stopped)
        engine_fire(run->engine, point, argument);
}

static void report_skipping(struct hp_run *run)
{
    struct hp_loss loss = {.count = run->unreported_skips, .cpu = -1, .reason = "skipped"};

    run->unreported_skips = 0;
    if (loss.count)
        pipeline_fire(run, HP_POINT_LOST, &loss);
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

/* Between hook calls: sees to whatever may have interrupted them, and sets the pace. */
static enum pace poll_source(struct hp_run *run)
{
    __atomic_store_n(&run->stream.interrupted, false, __ATOMIC_SEQ_CST);
    if (run->source->ops->poll)
        run->pace = run->source->ops->poll(run->source);
    if (run->pace == PACE_NORMAL)
        report_skipping(run);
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

static bool is_wanted(const struct hp_run *run, uint64_t time, int pid, int tid)
{
    return !run->narrowing || (narrowing_has_time(run->narrowing, time) &&
                               narrowing_has_task(run->narrowing, run->tasks, pid, tid));
}

static void narrow_batch(struct hp_run *run)
{
    struct hp_stream *stream = &run->stream;
    int kept = 0;

    for (int i = 0; i < stream->count; i++) {
        const struct hp_sample *sample = &stream->samples[i];

        if (is_wanted(run, sample->time, sample->pid, sample->tid))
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

static void deliver_batch(struct hp_run *run)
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
        pipeline_commit(run, stream->cursor);
    }
    if (run->source->ops->inspect)
        run->source->ops->inspect(run->source, stream->samples, run->committed);
    quality_examine(run->naming, stream->samples, run->committed);
    stream->cursor = stream->count = run->committed = 0;
}

/* Lets the hooks see everything before `time`, while names and mappings are as they were then. */
static void deliver_until(struct hp_run *run, uint64_t time)
{
    deliver_batch(run);
    if (poll_source(run) != PACE_SKIP_ALL && time)
        advance(run, time);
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
            deliver_batch(run);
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
        deliver_batch(run);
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
    else if (is_wanted(run, event->time, event->pid, event->tid))
        take_call(run, (const void *)record);
}

static void notify_task(struct hp_run *run, enum hp_point point, int pid, int tid, uint64_t time)
{
    const struct task *task = tasks_find(run->tasks, tid);

    if (is_wanted(run, time, pid, tid))
        pipeline_fire(run, point,
                      &(struct hp_task_event){pid, tid, task ? task->ppid : -1, hp_comm(run, tid)});
}

static void notify_switch(struct hp_run *run, const struct record *record,
                          const struct stamp *stamp)
{
    struct hp_switch_event event = {
        .pid = stamp->pid,
        .tid = stamp->tid,
        .cpu = stamp->cpu,
        .out = record->misc & PERF_RECORD_MISC_SWITCH_OUT,
        .preempt = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
    };

    if (blocked_record_of(record))
        blocked_notify(run, blocked_record_of(record), stamp);
    else if (run->pace == PACE_NORMAL)
        pipeline_fire(run, HP_POINT_SWITCH, &event);
}

/* The kernel's tracepoints for single calls pass over 32-bit ones. A low vDSO shows such a program.
 */
static void tell_of_32_bit_calls(struct hp_run *run, const struct mmap2_record *mapping)
{
    if (run->has_told_of_32_bit_calls || mapping->start > UINT32_MAX ||
        strcmp(mapping->path, "[vdso]") != 0)
        return;
    array_each (event, &run->events.list) {
        const struct tracepoint *tracepoint = (*event)->tracepoint;

        run->has_told_of_32_bit_calls |= tracepoint && strcmp(tracepoint->system, "syscalls") == 0;
    }
    if (run->has_told_of_32_bit_calls)
        log_notice("process %d is a 32-bit program, whose calls the kernel leaves out of recorded "
                   "syscalls: events; use a kernel hook without a file, or record raw_syscalls:*",
                   (int)mapping->pid);
}

/* tasks_apply() has checked the record's size. */
static void notify_record(struct hp_run *run, const struct record *record,
                          const struct stamp *stamp)
{
    const struct task_record *task = (const void *)record;
    const struct comm_record *comm = (const void *)record;

    switch (record->type) {
    case PERF_RECORD_FORK:
        /* Without a time it is no event, but stands for a task from before the recording. */
        if (task->time)
            notify_task(run, HP_POINT_FORK, task->pid, task->tid, stamp->time);
        break;
    case PERF_RECORD_EXIT:
        notify_task(run, HP_POINT_EXIT, task->pid, task->tid, stamp->time);
        if (task->pid == task->tid)
            runtimes_forget(run->runtimes, (int)task->pid);
        break;
    case PERF_RECORD_COMM:
        if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
            notify_task(run, HP_POINT_EXEC, comm->pid, comm->tid, stamp->time);
        break;
    case PERF_RECORD_MMAP2:
        tell_of_32_bit_calls(run, (const void *)record);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        notify_switch(run, record, stamp);
        break;
    }
}

void pipeline_add_loss(struct hp_run *run, const struct hp_loss *loss)
{
    struct hp_counts *counts = &run->info.counts;

    if (run->stream.stopped)
        return;
    if (strcmp(loss->reason, "skipped") == 0)
        count_samples(counts, HP_SKIPPED, loss->count);
    else
        counts->lost += loss->count;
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

static int take_other(struct hp_run *run, const struct record *record)
{
    const struct event *owner = event_set_owner(&run->events, record);
    struct stamp stamp = record_stamp(&run->events, record);

    deliver_until(run, stamp.time);
    if (run->stream.stopped)
        return 0;
    if ((record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE) &&
        ((stamp.time < run->first_enabled && !blocked_record_of(record)) ||
         !is_wanted(run, stamp.time, stamp.pid, stamp.tid)))
        return 0;
    if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES)
        return take_lost(run, record, &stamp);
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
        deliver_batch(run);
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
    deliver_until(run, horizon == TIME_NEVER ? 0 : stitch_horizon(run->stitch, horizon));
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
    deliver_until(run, end_time);
    report_skipping(run);
    stream_advance(&run->stream, end_time);

    int result = sink_finish(run->sink, stream_time(&run->stream));
    AUTO_FREE char *cause = xstrdup(failure_message());

    run->info.output = sink_path(run->sink);
    pipeline_announce_files(run);
    return result ? fail("%s", cause) : 0;
}
