#include "stream/sample_layout.h"

/* Gives a member the next word, if it is present. */
static uint8_t place(struct fixed_members *members, uint64_t is_present)
{
    if (!is_present)
        return 0;
    members->size += sizeof(uint64_t);
    return members->size - sizeof(uint64_t);
}

static struct fixed_members locate_fixed(uint64_t type)
{
    struct fixed_members at = {.size = sizeof(struct record)};

    at.identifier = place(&at, type & PERF_SAMPLE_IDENTIFIER);
    at.ip = place(&at, type & PERF_SAMPLE_IP);
    at.tid = place(&at, type & PERF_SAMPLE_TID);
    at.time = place(&at, type & PERF_SAMPLE_TIME);
    at.addr = place(&at, type & PERF_SAMPLE_ADDR);
    at.id = place(&at, type & PERF_SAMPLE_ID);
    at.stream_id = place(&at, type & PERF_SAMPLE_STREAM_ID);
    at.cpu = place(&at, type & PERF_SAMPLE_CPU);
    at.period = place(&at, type & PERF_SAMPLE_PERIOD);
    return at;
}

/* From the last member to the first. */
static struct fixed_members locate_trailer(uint64_t type)
{
    struct fixed_members back = {.size = sizeof(uint64_t)};

    back.identifier = place(&back, type & PERF_SAMPLE_IDENTIFIER);
    back.cpu = place(&back, type & PERF_SAMPLE_CPU);
    back.stream_id = place(&back, type & PERF_SAMPLE_STREAM_ID);
    back.id = place(&back, type & PERF_SAMPLE_ID);
    back.time = place(&back, type & PERF_SAMPLE_TIME);
    back.tid = place(&back, type & PERF_SAMPLE_TID);
    back.size -= sizeof(uint64_t);
    return back;
}

/* The times come once: before the values of a group, but after a single value. */
static struct counter_members locate_counters(uint64_t format)
{
    int times = __builtin_popcountll(
        format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    bool is_group = format & PERF_FORMAT_GROUP, has_id = format & PERF_FORMAT_ID;
    int value_words = is_group ? 1 : 1 + times;

    return (struct counter_members){
        .is_group = is_group,
        .first = is_group ? 1 + times : 0,
        .id = has_id ? value_words : 0,
        .stride = value_words + has_id + !!(format & PERF_FORMAT_LOST),
    };
}

struct sample_layout sample_layout_of(const struct perf_event_attr *attr)
{
    return (struct sample_layout){
        locate_fixed(attr->sample_type),
        locate_trailer(attr->sample_id_all ? attr->sample_type : 0),
        locate_counters(attr->read_format),
    };
}
