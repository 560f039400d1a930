#include "run/saving.h"

#include "base/own_code.h"
#include "base/text.h"
#include "run/pipeline.h"

static void name_what_it_uses(struct hp_run *run, const struct hp_saved_event *event)
{
    struct chain words = saved_event_words((const void *)event);

    if (event->cgroup)
        run_cgroups_name_one(run, event->cgroup, event->time);
    /* A stack is stamped later than its event, so the stream may not have come to it. */
    for (size_t i = 0; i < words.length; i++) {
        if (may_be_stack_id(words.words[i]) && !table_get(&run->naming->hook_ids, words.words[i]))
            run->source->ops->look_ahead_stack(run->source, words.words[i]);
    }
}

void saving_commit(struct hp_run *run, int end)
{
    for (; run->committed_calls < end; run->committed_calls++) {
        const struct record *record = (const void *)run->stream.calls[run->committed_calls];

        if (!record_is_saved(record))
            continue;
        if (run->info.has_kernel)
            name_what_it_uses(run, (const void *)record);
        sink_write_saved(run->sink, record);
        run->saved_events++;
    }
}

void saving_commit_until(struct hp_run *run, uint64_t time)
{
    const struct hp_stream *stream = &run->stream;
    int end = stream->call_cursor;

    while (end < stream->call_count && stream->calls[end]->time <= time)
        end++;
    saving_commit(run, end);
}

static void replay_loss(struct hp_run *run, const struct saved_loss *loss)
{
    /* A damaged file may have any number of reasons, and any bytes in them. */
    enum {
        MOST_CAUSES = 32
    };
    int length = 0, room = loss->header.size - (int)sizeof(*loss);

    while (length < room && loss->why[length] >= ' ' && loss->why[length] <= '~')
        length++;

    AUTO_FREE char *why = length && run->losses.count < MOST_CAUSES
                              ? xformat("while the file was saved, %.*s", length, loss->why)
                              : NULL;
    pipeline_lose_in_bpf(run, loss->count, "event",
                         why ?: "the run that saved the file could not keep them");
}

void saving_take(struct hp_run *run, const struct record *record)
{
    const struct saved_notes *notes = (const void *)record;
    const struct saved_loss *loss = (const void *)record;

    if (record->misc == HP_SAVED_NOTES) {
        sink_add_notes(run->sink, notes->text, notes->size, stream_time(&run->stream));
    } else if (record->misc == HP_SAVED_FRAME) {
        runtime_frames_read(symbolizer_runtime_frames(run->naming->symbolizer),
                            (const void *)record);
    } else if (record->misc == HP_SAVED_STACK) {
        struct hook_stack stack = saved_stack_decode(record);
        struct space *space = saved_stack_space(record, run->tasks);

        naming_add_hook_stack(run->naming, &stack, space);
        sink_add_stack(run->sink, &stack, space);
        space_release(space);
    } else if (!run->narrowing || narrowing_has_time(run->narrowing, loss->time)) {
        sink_write_saved(run->sink, record);
        replay_loss(run, loss);
    }
}

static void blank_field(const struct hp_sample *sample, const struct hp_field *field)
{
    struct {
        uint16_t start, size;
    } place;

    if (field->offset + (int)sizeof(place) > sample->raw_size)
        return;
    memcpy(&place, sample->raw + field->offset, sizeof(place));
    if (place.start < sample->raw_size)
        memset((uint8_t *)sample->raw + place.start, 0,
               MIN(place.size, sample->raw_size - place.start));
}

void saving_blank_copies(struct hp_run *run)
{
    for (int i = 0; i < run->stream.count; i++) {
        const struct hp_sample *sample = &run->stream.samples[i];
        const struct tracepoint *tracepoint = run->events.list.items[sample->event]->tracepoint;

        if (!tracepoint || sample->event < run->info.given_events ||
            strcmp(tracepoint->system, "syscalls") != 0)
            continue;
        array_each (field, &tracepoint->fields) {
            if (field->place == HP_FIELD_DYNAMIC)
                blank_field(sample, field);
        }
    }
}

void hp_save_notes(struct hp_run *run, const char *text, size_t size)
{
    OWN_CODE;
    sink_add_notes(run->sink, text, size, stream_time(&run->stream));
}

const char *hp_saved_notes(struct hp_run *run, size_t *size)
{
    OWN_CODE;
    *size = sink_notes(run->sink)->size;
    return buffer_text(sink_notes(run->sink));
}

void hp_save_loss(struct hp_run *run, uint64_t count, const char *why, bool is_only_in_file)
{
    OWN_CODE;
    AUTO_BUFFER struct buffer record = {0};

    if (!count || !sink_notes(run->sink)->size)
        return;
    if (is_only_in_file)
        losses_add(&run->losses, count, "saved event", why);
    saved_encode_loss(&record, count, why, stream_time(&run->stream));
    sink_write_saved(run->sink, (const void *)record.bytes);
}
