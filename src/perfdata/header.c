#include "perfdata/header.h"

#include <string.h>

#define ATTR_SIZE PERF_ATTR_SIZE_VER7

static void align(struct buffer *out)
{
    buffer_append_zeros(out, ALIGN_UP(out->size, sizeof(uint64_t)) - out->size);
}

static struct file_section append_section(struct buffer *out, const void *bytes, size_t size)
{
    struct file_section section = {out->size, size};

    buffer_append(out, bytes, size);
    align(out);
    return section;
}

void header_encode_file(struct buffer *out, const struct event_set *events,
                        const struct features *features, struct file_start *start)
{
    struct file_header *header = &start->header;
    struct preamble *preamble = &start->preamble;
    AUTO_BUFFER struct buffer attrs = {0};

    *header = (struct file_header){
        .magic = PERFDATA_MAGIC,
        .size = sizeof(*header),
        .attr_size = ATTR_SIZE + sizeof(struct file_section),
    };
    buffer_append_zeros(out, sizeof(*header));
    array_each (item, &events->list) {
        const struct event *event = *item;

        if (event->role != EVENT_RECORDED)
            continue;

        struct file_section ids =
            append_section(out, event->ids.items, event->ids.count * sizeof(uint64_t));
        buffer_append(&attrs, &event->attr, ATTR_SIZE);
        buffer_append(&attrs, &ids, sizeof(ids));
    }
    header->attrs = append_section(out, attrs.bytes, attrs.size);

    *preamble = (struct preamble){.magic = PREAMBLE_MAGIC, .size = sizeof(*preamble)};
    start->preamble_offset = out->size;
    buffer_append_zeros(out, sizeof(*preamble));
    for (size_t i = 0; i < FEATURE_KNOWN_COUNT; i++) {
        const struct buffer *section = &features->sections[i];

        if (section->size)
            preamble->features[i] = append_section(out, section->bytes, section->size);
    }
    header->data.offset = out->size;
    memcpy(out->bytes, header, sizeof(*header));
    memcpy(out->bytes + start->preamble_offset, preamble, sizeof(*preamble));
}

/* Appends a record made of two parts, unless it would be too long for its 16-bit size. */
static bool append_record(struct buffer *out, uint32_t type, const void *head, size_t head_size,
                          const void *tail, size_t tail_size)
{
    size_t size = ALIGN_UP(sizeof(struct record) + head_size + tail_size, sizeof(uint64_t));
    struct record record = {.type = type, .size = size};

    if (size > UINT16_MAX)
        return false;
    buffer_append(out, &record, sizeof(record));
    buffer_append(out, head, head_size);
    append_section(out, tail, tail_size);
    return true;
}

static int append_event(struct buffer *out, const struct event *event)
{
    if (!append_record(out, RECORD_HEADER_ATTR, &event->attr, ATTR_SIZE, event->ids.items,
                       event->ids.count * sizeof(uint64_t)))
        return fail("%s is open on more threads and CPUs than a pipe can describe; "
                    "write to a file instead",
                    event->name);
    return 0;
}

static void append_event_name(struct buffer *out, const struct event *event)
{
    if (!event->ids.count)
        return;

    const uint64_t update[] = {EVENT_UPDATE_NAME, event->ids.items[0]};
    append_record(out, RECORD_EVENT_UPDATE, update, sizeof(update), event->name,
                  strlen(event->name) + 1);
}

int header_encode_pipe(struct buffer *out, const struct event_set *events,
                       const struct features *features)
{
    const struct pipe_header header = {PERFDATA_MAGIC, sizeof(header)};
    const struct buffer *tracing = &features->sections[FEATURE_TRACING_DATA];
    const struct buffer *build_ids = &features->sections[FEATURE_BUILD_ID];

    buffer_append(out, &header, sizeof(header));
    array_each (event, &events->list) {
        if ((*event)->role == EVENT_RECORDED && append_event(out, *event))
            return -1;
    }
    for (uint64_t i = FEATURE_HOSTNAME; i < FEATURE_KNOWN_COUNT; i++) {
        const struct buffer *section = &features->sections[i];

        if (section->size)
            append_record(out, RECORD_HEADER_FEATURE, &i, sizeof(i), section->bytes, section->size);
    }
    /* With many events their description does not fit one record, so each is also named. */
    array_each (event, &events->list) {
        if ((*event)->role == EVENT_RECORDED)
            append_event_name(out, *event);
    }
    if (tracing->size) {
        uint64_t size = ALIGN_UP(tracing->size, sizeof(uint64_t));

        append_record(out, RECORD_HEADER_TRACING_DATA, &size, sizeof(size), NULL, 0);
        append_section(out, tracing->bytes, tracing->size);
    }
    record_each (record, build_ids->bytes, build_ids->size) {
        size_t start = out->size;

        append_record(out, RECORD_HEADER_BUILD_ID, record + 1, record->size - sizeof(*record), NULL,
                      0);
        ((struct record *)(out->bytes + start))->misc = record->misc;
    }
    return 0;
}
