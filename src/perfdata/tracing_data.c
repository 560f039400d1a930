#include "perfdata/tracing_data.h"

#include <string.h>
#include <unistd.h>

#include "base/files.h"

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
    AUTO_FREE char *path = xformat("%s/events/%s", tracefs, name);
    AUTO_BUFFER struct buffer text = {0};

    if (file_read(path, &text))
        return -1;
    append_name(out, name);
    append_sized(out, buffer_text(&text));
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
    tracepoint_refs sorted = {0};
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
    array_free(&sorted);
}

int tracing_data_encode(struct buffer *out, const struct event_set *events, const char *tracefs)
{
    const uint8_t byte_order_and_long_size[] = {0, sizeof(long)};
    /* The texts that fields point to instead of holding; only root may read them. */
    AUTO_FREE char *strings = file_read_text("%s/printk_formats", tracefs) ?: xstrdup("");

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
