/* A perf buffer is a ring for each CPU. Their records are stamped, and merged by time. */
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/privileges.h"
#include "base/text.h"
#include "bpf/buffers/reader.h"
#include "capture/perf_event.h"
#include "stream/records.h"

#define LARGEST_RING (2U << 20)
#define SMALLEST_RING (64U << 10)

struct RECORD_LAYOUT output_record {
    struct record header;
    uint64_t time;
    uint32_t size;
    char bytes[];
};

struct place {
    uint64_t time;
    size_t offset;
};

struct perf_reader {
    struct buffer_reader reader;
    struct perf_buffer *rings;
    int_list cpus;
    uint64_t *lost, *reported; /* by ring */
    size_t reading;            /* the ring whose records are coming in */
    struct buffer records;     /* read, and not yet passed on */
    ARRAY(struct place) places;
};

static void hold(struct perf_reader *self, const struct output_record *record)
{
    array_push(&self->places, (struct place){record->time, self->records.size});
    buffer_append(&self->records, record, record->header.size);
}

static enum bpf_perf_event_ret on_record(void *context, int cpu, struct perf_event_header *header)
{
    struct perf_reader *self = context;

    (void)cpu;
    if (header->type == PERF_RECORD_SAMPLE)
        hold(self, (const void *)header);
    else if (header->type == PERF_RECORD_LOST)
        self->lost[self->reading] += ((const struct lost_record *)header)->count;
    return LIBBPF_PERF_EVENT_CONT;
}

/* The kernel writes a LOST record only ahead of the next one that fits, which may never come. */
static uint64_t read_lost(const struct perf_reader *self, size_t ring)
{
    struct {
        uint64_t value, lost;
    } counts;

    if (read(perf_buffer__buffer_fd(self->rings, ring), &counts, sizeof(counts)) != sizeof(counts))
        return 0;
    return counts.lost;
}

static void report_losses(struct perf_reader *self, struct buffer *records, bool to_the_last)
{
    for (size_t ring = 0; ring < self->cpus.count; ring++) {
        uint64_t counted = to_the_last ? read_lost(self, ring) : 0;
        uint64_t lost = MAX(self->lost[ring], counted);

        if (lost > self->reported[ring]) {
            struct buffer_loss loss = {lost - self->reported[ring], self->cpus.items[ring]};

            bpf_record_append(records, LOSS_BUFFER_ID, &loss, sizeof(loss));
            self->reported[ring] = lost;
        }
    }
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;

    return COMPARE(a->time, b->time) ?: COMPARE(a->offset, b->offset);
}

/* Passes on the records up to `horizon`, and holds the rest again. */
static void release(struct perf_reader *self, struct buffer *records, uint64_t horizon)
{
    AUTO_BUFFER struct buffer held = self->records;
    size_t count = self->places.count;

    array_sort(&self->places, compare_places);
    self->records = (struct buffer){0};
    self->places.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct output_record *record =
            (const void *)(buffer_text(&held) + self->places.items[i].offset);

        if (record->time <= horizon)
            bpf_record_append(records, self->reader.buffer_id, record->bytes, record->size);
        else
            hold(self, record);
    }
}

static bool perf_collect(struct buffer_reader *reader, struct buffer *records, bool to_the_last)
{
    struct perf_reader *self = (struct perf_reader *)reader;
    /*
     * A record from during the pass may follow one in a ring that was already read, so it waits.
     * But only for one round: in a time namespace our clock is not the records'.
     */
    uint64_t horizon = to_the_last ? TIME_NEVER : clock_now();

    array_each (place, &self->places)
        horizon = MAX(horizon, place->time);
    for (self->reading = 0; self->reading < self->cpus.count; self->reading++)
        perf_buffer__consume_buffer(self->rings, self->reading);
    release(self, records, horizon);
    report_losses(self, records, to_the_last);
    return self->places.count > 0;
}

static void perf_free(struct buffer_reader *reader)
{
    struct perf_reader *self = (struct perf_reader *)reader;

    perf_buffer__free(self->rings);
    array_free(&self->cpus);
    array_free(&self->places);
    buffer_free(&self->records);
    free(self->lost);
    free(self->reported);
    free(self);
}

static int list_cpus(int_list *cpus, uint32_t max_entries)
{
    AUTO_FREE char *online = file_read_text("/sys/devices/system/cpu/online");

    if (!online || parse_ranges(online, cpus))
        return -1;
    while (cpus->count && (uint32_t)cpus->items[cpus->count - 1] >= max_entries)
        cpus->count--;
    return cpus->count ? 0 : fail("it has a slot for no online CPU; leave out its max_entries");
}

static int open_rings(struct perf_reader *self, int map_fd)
{
    const struct kernel_support *support = perf_event_support();

    if (!support)
        return -1;

    LIBBPF_OPTS(perf_buffer_raw_opts, options, .cpu_cnt = (int)self->cpus.count,
                .cpus = self->cpus.items, .map_keys = self->cpus.items);
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attr),
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
        .read_format = support->lost_counts ? PERF_FORMAT_LOST : 0,
        .watermark = true,
        .wakeup_watermark = SMALLEST_RING / 2,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };

    /* Without CAP_IPC_LOCK, the rings count as locked memory. */
    for (size_t size = LARGEST_RING; !self->rings && size >= SMALLEST_RING; size /= 2)
        self->rings =
            perf_buffer__new_raw(map_fd, size / getpagesize(), &attr, on_record, self, &options);
    if (self->rings)
        return 0;
    if (errno != EPERM)
        return fail_errno("cannot open its rings");
    return fail("cannot open its rings: %m; raise `ulimit -l`, or %s",
                privileges_remedy(CAPABILITY(IPC_LOCK)).text);
}

struct buffer_reader *perf_reader_new(int map_fd, uint32_t max_entries)
{
    struct perf_reader *self = xzalloc(sizeof(*self));

    if (list_cpus(&self->cpus, max_entries) || open_rings(self, map_fd)) {
        perf_free(&self->reader);
        return NULL;
    }
    self->lost = xzalloc(self->cpus.count * sizeof(uint64_t));
    self->reported = xzalloc(self->cpus.count * sizeof(uint64_t));
    self->reader =
        (struct buffer_reader){0, perf_buffer__epoll_fd(self->rings), perf_collect, perf_free};
    return &self->reader;
}
