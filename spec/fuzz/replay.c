/* libFuzzer's way through the reader, the decoder, time order, stitching and tasks. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "perfdata/header.h"
#include "perfdata/reader.h"
#include "stream/decode.h"
#include "stream/readings.h"
#include "stream/stitch.h"
#include "stream/tasks.h"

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

/* What the reader lets through, no later stage may refuse: only the reader knows the offset. */
static void take(const struct event_set *events, struct tasks *tasks, struct readings *readings,
                 const struct record *record)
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

    describe_copy(description);
    for (uint64_t horizon = 0; horizon != TIME_NEVER;) {
        struct chunk *chunk = reader_next(reader);

        horizon = chunk->horizon;
        order_push(order, chunk);
        for (const struct record *record; (record = stitch_pop(stitch, horizon));) {
            take(description->events, tasks, &readings, record);
            stitch_release(stitch);
            take_in_bulk(description->events, order, horizon);
        }
        order_release(order);
    }
    reader_finish(reader);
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
