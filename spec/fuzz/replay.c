/* libFuzzer's way through the reader, the decoder, time order, stitching, tasks and names. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "perfdata/header.h"
#include "perfdata/reader.h"
#include "stream/decode.h"
#include "stream/readings.h"
#include "stream/saved_stacks.h"
#include "stream/stitch.h"
#include "stream/tasks.h"
#include "stream/user_state.h"
#include "symbols/saved_names.h"

#define PIPE_CAPACITY (64 << 10)

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static int as_file(const uint8_t *bytes, size_t size)
{
    int fd = memfd_create("input", 0);

    if (fd_write_all(fd, bytes, size) != size)
        abort();
    return fd;
}

static int as_stream(const uint8_t *bytes, size_t size)
{
    int ends[2];

    if (pipe(ends) || fd_write_all(ends[1], bytes, size) != size)
        abort();
    close(ends[1]);
    return ends[0];
}

static void read_string(const char *text)
{
    hash_bytes(0, text, strlen(text ?: ""));
}

static void look_up_name(struct saved_names *names, const struct tasks *tasks,
                         const struct hp_sample *sample)
{
    const struct space *space = sample->kernel ? tasks->kernel : tasks_space(tasks, sample->pid);
    const struct mapping *mapping = space_find(space, sample->ip);
    struct location location = {
        .address = sample->ip, .kernel = sample->kernel, .time = sample->time};
    AUTO_ARRAY frame_list frames = {0};
    struct hp_frame own = {0};

    if (mapping) {
        location.dso = mapping->dso;
        location.file_offset = sample->ip - mapping->start + mapping->offset;
        location.process = space->process;
    }

    const struct saved_place *place = saved_names_find(names, &location);
    if (!place)
        return;
    saved_names_name(names, place, &location, &own);
    saved_names_source(names, place, own, true, &frames);
    array_each (frame, &frames) {
        const char *texts[] = {frame->symbol, frame->dso, frame->file, frame->signature,
                               frame->build_id};

        for (size_t i = 0; i < COUNT_OF(texts); i++)
            read_string(texts[i]);
    }
}

/* As `replay --names` does, with a made-up chain for which the record may have no room. */
static void replace_stack(const struct event *event, struct hp_sample *sample)
{
    AUTO_BUFFER struct buffer chain = {0};
    AUTO_FREE struct record *copy = xzalloc(sample->record->size);
    struct user_state state;

    memcpy(copy, sample->record, sample->record->size);
    sample_decode(event, copy, sample);
    if (!user_state_decode_arrived(event, sample, &state))
        return;
    buffer_append_zeros(&chain, sample->ip % 256 * sizeof(uint64_t));

    struct record *replaced = user_state_replace(sample, &state, &chain);
    if (sample_decode(event, replaced, sample))
        abort();
    if (replaced != copy)
        free(replaced);
}

/* As a replay that writes a copy does. */
static void take_saved(const struct event_set *events, const struct tasks *tasks,
                       struct saved_stacks *stacks, const struct record *record)
{
    const struct saved_notes *notes = (const void *)record;
    AUTO_BUFFER struct buffer copy = {0};
    struct table in_copy = {0};

    if (record->misc == HP_SAVED_NOTES) {
        saved_encode_notes(&copy, notes->text, notes->size, notes->time);
    } else if (record->misc == HP_SAVED_STACK) {
        struct hook_stack stack = saved_stack_decode(record);
        struct space *space = saved_stack_space(record, tasks);

        saved_stacks_add(stacks, &stack, space, events->list.items[0]);
        space_release(space);
    }
    saved_stacks_supply(stacks, record, &in_copy, &copy);
    table_free(&in_copy);
}

/* What the reader lets through, no later stage may refuse: only the reader knows the offset. */
static void take(const struct event_set *events, struct tasks *tasks, struct readings *readings,
                 struct saved_names *names, const struct record *record)
{
    struct hp_sample sample;

    if (record->type != PERF_RECORD_SAMPLE) {
        record_stamp(events, record);
        if (record_check(events, record))
            abort();
        tasks_apply(tasks, record);
        return;
    }

    const struct event *event = event_set_owner(events, record);
    if (!event || sample_decode(event, record, &sample))
        abort();
    readings_to_increments(readings, events, &sample, 1);
    /* For the sanitizer to see these read. */
    hash_bytes(0, sample.chain, sample.chain_length * sizeof(uint64_t));
    hash_bytes(0, sample.raw, sample.raw_size);
    look_up_name(names, tasks, &sample);
    if (event->unwound_registers)
        replace_stack(event, &sample);
}

/* As the pipeline does with neighbouring samples. */
static void take_in_bulk(const struct event_set *events, struct order *order, uint64_t horizon)
{
    struct hp_sample samples[2];
    struct span span = order_peek(order, horizon);

    if (!events->defers && samples_decode(events, &span, samples, COUNT_OF(samples)))
        order_skip(order, span.next);
}

static void describe_copy(struct description *description)
{
    AUTO_BUFFER struct buffer header = {0};

    features_describe_events(&description->features, description->events);
    header_encode_pipe(&header, description->events, &description->features);
}

static void read_through(struct reader *reader)
{
    struct description *description = reader_description(reader);
    struct tasks *tasks = tasks_new(description->dsos);
    struct order *order = order_new(description->events);
    struct stitch *stitch = stitch_new(description->events, order);
    struct readings readings = {0};
    struct saved_stacks stacks = {0};
    struct saved_names *names = saved_names_open(&description->names);

    array_each (event, &description->events->list)
        event_set_unwind_on_arrival(description->events, *event);
    describe_copy(description);
    for (uint64_t horizon = 0; horizon != TIME_NEVER;) {
        struct chunk *chunk = reader_next(reader);

        horizon = chunk->horizon;
        order_push(order, chunk);
        for (const struct record *record; (record = stitch_pop(stitch, horizon));) {
            take(description->events, tasks, &readings, names, record);
            if (record_is_saved(record))
                take_saved(description->events, tasks, &stacks, record);
            stitch_release(stitch);
            take_in_bulk(description->events, order, horizon);
        }
        order_release(order);
    }
    reader_finish(reader);
    saved_names_free(names);
    saved_stacks_free(&stacks);
    stitch_free(stitch);
    order_free(order);
    tasks_free(tasks);
    readings_free(&readings);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    bool is_stream = size % 16 >= 8 && size <= PIPE_CAPACITY;
    AUTO_CLOSE int fd = is_stream ? as_stream(bytes, size) : as_file(bytes, size);
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", fd);
    struct event_set events = {0};
    struct dso_set dsos = {0};
    struct reader *reader = reader_open(path, &events, &dsos, (struct input_watcher){0});

    if (reader)
        read_through(reader);
    reader_free(reader);
    dso_set_free(&dsos);
    event_set_free(&events);
    return 0;
}
