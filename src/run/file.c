/* The source of a replay. */
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/log.h"
#include "base/progress.h"
#include "bpf/session.h"
#include "perfdata/readahead.h"
#include "run/contents.h"
#include "run/listing.h"
#include "run/pipeline.h"
#include "run/selection.h"
#include "run/signals.h"
#include "script/stdio.h"
#include "symbols/saved_names.h"

/* Freed blocks stay with malloc, or the next ones would be faulted in page by page. */
#define UNTRIMMED_HEAP (32 << 20)

struct file {
    struct source source;
    const struct file_options *options;
    struct narrowing narrowing; /* that of the options, with raw times */
    struct contents contents;
    bool has_ended;
    struct reader *reader;
    struct readahead *readahead; /* while it reads for us */
    struct selection selection;
    struct buffer text;
};

static bool keep_reading(void *context, bool will_wait)
{
    struct file *file = context;

    if (will_wait)
        pipeline_flush(file->source.run);
    else if (file->reader && reader_input(file->reader)->seekable)
        progress_show(reader_progress(file->reader), reader_input(file->reader)->end);
    return !stop_time();
}

static void describe_machine(struct symbol_sources *sources, struct reader *reader)
{
    const struct perf_event_attr *attr = &reader_description(reader)->events->list.items[0]->attr;
    struct stat status;

    sources->has_other_clock = !attr->use_clockid || attr->clockid != CLOCK_MONOTONIC;
    sources->arch = reader_description(reader)->arch ?: sources->arch;
    sources->release = reader_description(reader)->release;
    if (fstat(reader_input(reader)->fd, &status) == 0 && S_ISREG(status.st_mode))
        sources->saved_at = status.st_mtim;
}

static void take_names(struct symbol_sources *sources, struct reader *reader)
{
    struct description *description = reader_description(reader);
    const char *name = reader_input(reader)->name;

    if (description->has_lost_names)
        log_error("%s ends before its stored names do; names come from the binaries instead", name);
    else if (description->names.size && !(sources->saved = saved_names_open(&description->names)))
        log_error("the names stored in %s are damaged: %s; names come from the binaries instead",
                  name, failure_message());
}

static int open_source(struct source *source)
{
    struct file *file = (struct file *)source;
    struct hp_run *run = source->run;

    mallopt(M_TRIM_THRESHOLD, UNTRIMMED_HEAP);
    file->reader = reader_open(file->options->path, &run->events, &run->dsos,
                               (struct input_watcher){.context = file, .proceed = keep_reading});
    if (!file->reader)
        return -1;
    run->info.bpf = bpf_session_new(NULL);
    describe_machine(&run->naming->sources, file->reader);
    take_names(&run->naming->sources, file->reader);
    selection_name_events(&run->events);

    const struct buffer *notes = &reader_description(file->reader)->notes;
    sink_add_notes(run->sink, buffer_text(notes), notes->size, 0);
    file->selection = (struct selection){
        .events = &run->events,
        .input_name = reader_input(file->reader)->name,
        .bpf = run->info.bpf,
        .may_rename = true,
    };
    return 0;
}

static int add_event(struct source *source, const struct event_request *request, int_list *indexes)
{
    return selection_add(&((struct file *)source)->selection, request, indexes);
}

static int prepare(struct source *source)
{
    struct file *file = (struct file *)source;
    const char *output = source->run->options->sink.output;
    AUTO_FREE char *backup = xformat("%s.old", output ?: "");

    file->selection.may_rename = false;
    if (bpf_session_has_programs(source->run->info.bpf))
        log_notice("BPF programs do not run in replay, and their maps start empty");
    if (output && !sink_keeps_window(source->run->sink) &&
        file_is_open_as(backup, reader_input(file->reader)->fd))
        return fail("writing %s would move it over %s, which is the input; choose another path",
                    output, backup);
    return 0;
}

static int begin(struct source *source)
{
    struct file *file = (struct file *)source;
    struct hp_run *run = source->run;
    const struct description *description = reader_description(file->reader);
    uint64_t origin = run->stream.origin = reader_origin(file->reader);
    uint64_t start = MAX(origin, description->start_time);

    if (narrowing_is_set(&file->narrowing)) {
        narrowing_settle(&file->narrowing, start);
        run->narrowing = &file->narrowing;
    }
    run->info.start = (double)(MAX(start, file->narrowing.from) - origin);
    if (description->clock.wall_time)
        run->info.unix_origin =
            (double)(description->clock.wall_time + (origin - description->clock.clock_time));
    return 0;
}

static const struct features *start(struct source *source)
{
    struct features *features = &reader_description(((struct file *)source)->reader)->features;

    features_describe_events(features, &source->run->events);
    return features;
}

static int launch(struct source *source)
{
    struct file *file = (struct file *)source;

    file->readahead = readahead_new(file->reader);
    return 0;
}

static struct chunk *next(struct source *source)
{
    struct file *file = (struct file *)source;

    if (sink_error(source->run->sink) || stdio_error())
        signals_request_stop();
    if (!source->run->stream.stopped)
        return file->readahead ? readahead_next(file->readahead) : reader_next(file->reader);

    struct chunk *last = chunk_new(0);
    last->horizon = TIME_NEVER;
    return last;
}

/* A file can wait, so hooks are never skipped: a signal ends the run as hp.stop() would. */
static enum pace poll_source(struct source *source)
{
    source->run->stream.stopped |= stop_time() != 0;
    return PACE_NORMAL;
}

static void list_samples(struct source *source, const struct hp_sample *samples, int count)
{
    struct file *file = (struct file *)source;

    if (file->options->lists_contents)
        contents_count(&file->contents, source->run, samples, count);
    for (int i = 0; file->options->lists_samples && i < count; i++) {
        listing_append(&file->text, source->run, &samples[i]);
        fwrite(file->text.bytes, 1, file->text.size, stdout);
        buffer_truncate(&file->text, 0);
    }
}

static int end(struct source *source, bool is_malformed, uint64_t *end_time)
{
    struct file *file = (struct file *)source;
    struct hp_run *run = source->run;

    readahead_free(file->readahead);
    file->readahead = NULL;
    *end_time = MIN(reader_end_time(file->reader), file->narrowing.until ?: TIME_NEVER);
    file->has_ended = true;
    progress_end();
    if (order_is_broken(run->order))
        log_error("some records of %s came out of time order: sorting them takes more than %d MiB",
                  reader_input(file->reader)->name, ORDER_LIMIT >> 20);
    if (is_malformed)
        return input_fail_damaged(reader_input(file->reader), reader_progress(file->reader));
    if (!run->stream.stopped) {
        pipeline_lose(run, reader_untold_losses(file->reader), -1, *end_time);
        return reader_finish(file->reader);
    }
    if (stop_time() && !sink_error(run->sink) && !stdio_error())
        log_notice("stopped before the end of %s", reader_input(file->reader)->name);
    return 0;
}

static int conclude(struct source *source)
{
    struct file *file = (struct file *)source;
    struct hp_run *run = source->run;

    if (!file->has_ended)
        return 0;
    if (file->options->lists_contents)
        contents_print(&file->contents, run, &reader_description(file->reader)->features);
    if (run->narrowing && !run->info.counts.samples && !run->info.counts.dropped &&
        !run->saved_events)
        log_notice("no sample fits --pid, --comm and --time; `hookperf replay --header` shows what "
                   "%s holds",
                   reader_input(file->reader)->name);
    else if (run->saved_events && !run->info.counts.samples && !file->options->lists_contents &&
             !run->info.output && !engine_has_kernel_hooks(run->engine))
        log_notice("%s holds only the events of kernel hooks; give it to their tool with -i, which "
                   "`hookperf replay --header` names",
                   reader_input(file->reader)->name);
    return prompt_converse(&run->prompt);
}

static void free_source(struct source *source)
{
    struct file *file = (struct file *)source;

    readahead_free(file->readahead);
    selection_free(&file->selection);
    reader_free(file->reader);
    contents_free(&file->contents);
    buffer_free(&file->text);
    free(file);
}

struct source *file_source_new(const struct file_options *options)
{
    static const struct source_ops ops = {
        .open = open_source,
        .prepare = prepare,
        .begin = begin,
        .start = start,
        .launch = launch,
        .next = next,
        .end = end,
        .conclude = conclude,
        .free = free_source,
        .add_event = add_event,
        .poll = poll_source,
        .inspect = list_samples,
    };
    struct file *file = xzalloc(sizeof(*file));

    *file = (struct file){.source.ops = &ops, .options = options, .narrowing = options->narrowing};
    return &file->source;
}
