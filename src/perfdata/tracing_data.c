#include "perfdata/tracing_data.h"

#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "stream/cursor.h"

#define TRACING_MAGIC "\027\010\104tracing"

typedef ARRAY(const struct tracepoint *) tracepoint_refs;

static int compare_tracepoints(const void *left, const void *right)
{
    const struct tracepoint *a = *(const struct tracepoint *const *)left;
    const struct tracepoint *b = *(const struct tracepoint *const *)right;

    return strcmp(a->system, b->system) ?: COMPARE(a->id, b->id);
}

static void append_name(struct buffer *out, const char *name)
{
    buffer_append_padded(out, name, 1);
}

static void append_sized(struct buffer *out, const char *text)
{
    buffer_append_u64(out, strlen(text));
    buffer_append(out, text, strlen(text));
}

static int append_header(struct buffer *out, const char *tracefs, const char *name)
{
    AUTO_FREE char *path = tracefs ? xformat("%s/events/%s", tracefs, name) : NULL;
    AUTO_BUFFER struct buffer text = {0};

    if (path && file_read(path, &text))
        return -1;
    append_name(out, name);
    append_sized(out, text.size ? text.bytes : "\n"); /* perf cannot read an empty one */
    return 0;
}

/* Returns where the count is, for count_one_more(). */
static size_t start_count(struct buffer *out)
{
    buffer_append_u32(out, 0);
    return out->size - sizeof(uint32_t);
}

static void count_one_more(struct buffer *out, size_t count)
{
    (*(loose_u32 *)(out->bytes + count))++;
}

static void append_formats(struct buffer *out, const struct event_set *events)
{
    AUTO_ARRAY tracepoint_refs sorted = {0};
    const struct tracepoint *previous = NULL;
    size_t systems = start_count(out);
    size_t formats = 0;

    array_each (event, &events->list) {
        if ((*event)->tracepoint && (*event)->role == EVENT_RECORDED)
            array_push(&sorted, (*event)->tracepoint);
    }
    array_sort(&sorted, compare_tracepoints);
    array_each (item, &sorted) {
        const struct tracepoint *tracepoint = *item;

        if (previous && previous->id == tracepoint->id)
            continue;
        if (!previous || strcmp(previous->system, tracepoint->system) != 0) {
            count_one_more(out, systems);
            append_name(out, tracepoint->system);
            formats = start_count(out);
        }
        count_one_more(out, formats);
        append_sized(out, tracepoint->format);
        previous = tracepoint;
    }
}

int tracing_data_encode(struct buffer *out, const struct event_set *events, const char *tracefs)
{
    const uint8_t byte_order_and_long_size[] = {0, sizeof(long)};
    /* The texts that fields point to instead of holding; only root may read them. */
    AUTO_FREE char *strings =
        (tracefs ? file_read_text("%s/printk_formats", tracefs) : NULL) ?: xstrdup("");

    append_name(out, TRACING_MAGIC "0.6");
    buffer_append(out, byte_order_and_long_size, sizeof(byte_order_and_long_size));
    buffer_append_u32(out, getpagesize());
    if (append_header(out, tracefs, "header_page") || append_header(out, tracefs, "header_event"))
        return -1;
    buffer_append_u32(out, 0); /* ftrace's own formats */
    append_formats(out, events);
    buffer_append_u32(out, 0); /* kallsyms */
    buffer_append_u32(out, strlen(strings));
    buffer_append(out, strings, strlen(strings));
    buffer_append_u64(out, 0); /* saved command names */
    return 0;
}

static const char *take_name(struct cursor *cursor)
{
    return cursor_take(cursor, strnlen(cursor->at, cursor->end - cursor->at) + 1, 1) ?: "";
}

static struct cursor take_sized(struct cursor *cursor)
{
    uint64_t size = cursor_u64(cursor);
    const char *bytes = cursor_take(cursor, size, 1);

    return cursor_over(bytes, bytes ? size : 0);
}

static int give_format(struct event_set *events, const char *system, const char *format)
{
    const char *line = strstr(format, "\nID: ");
    uint64_t id = line ? strtoull(line + strlen("\nID: "), NULL, 10) : 0;

    array_each (item, &events->list) {
        struct event *event = *item;

        if (event->attr.type != PERF_TYPE_TRACEPOINT || event->attr.config != id ||
            event->tracepoint)
            continue;
        event->tracepoint = tracepoint_parse(system, format);
        if (!event->tracepoint)
            return -1;
    }
    return 0;
}

static int take_formats(struct cursor *cursor, const char *system, struct event_set *events)
{
    for (uint32_t left = cursor_u32(cursor); left && !cursor->overrun; left--) {
        struct cursor text = take_sized(cursor);
        AUTO_FREE char *format = xstrndup(text.at, text.end - text.at);

        if (give_format(events, system, format))
            return -1;
    }
    return 0;
}

int tracing_data_decode(const struct buffer *section, struct event_set *events)
{
    struct cursor cursor = cursor_over(section->bytes, section->size);

    if (!starts_with(take_name(&cursor), TRACING_MAGIC))
        return fail("the tracepoint formats do not start as they should");
    cursor_take(&cursor, 1, 2 + sizeof(uint32_t)); /* byte order, size of a long and of a page */
    for (int header = 0; header < 2; header++) {
        take_name(&cursor);
        take_sized(&cursor);
    }
    if (take_formats(&cursor, "ftrace", events))
        return -1;
    for (uint32_t left = cursor_u32(&cursor); left && !cursor.overrun; left--) {
        if (take_formats(&cursor, take_name(&cursor), events))
            return -1;
    }
    return cursor.overrun ? fail("the tracepoint formats run past the end of their section") : 0;
}
