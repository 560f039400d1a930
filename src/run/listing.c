#include "run/listing.h"

#include <string.h>

#include "base/clock.h"
#include "base/printable.h"

static void put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

/* printf would take most of the time of a listing. */
static inline void put_digits(struct buffer *out, uint64_t value, unsigned base, int width,
                              char padding)
{
    char digits[24];
    char *end = digits + sizeof(digits);
    char *at = end;

    do
        *--at = "0123456789abcdef"[value % base];
    while (value /= base);
    while (end - at < width)
        *--at = padding;
    buffer_append(out, at, end - at);
}

static void put_decimal(struct buffer *out, uint64_t value, int width, char padding)
{
    put_digits(out, value, 10, width, padding);
}

static void put_hex(struct buffer *out, uint64_t value, int width, char padding)
{
    put_digits(out, value, 16, width, padding);
}

/* Whatever a name holds, it stays on its line and does nothing to a terminal. */
static void put_escaped_bytes(struct buffer *out, const uint8_t *text, size_t size)
{
    while (size) {
        size_t plain = 0;

        for (size_t length; plain < size && text[plain] != '\\' &&
                            (length = printable_length(text + plain, size - plain));)
            plain += length;
        buffer_append(out, text, plain);
        if (plain < size) {
            put(out, "\\x");
            put_hex(out, text[plain++], 2, '0');
        }
        text += plain;
        size -= plain;
    }
}

void listing_append_escaped(struct buffer *out, const char *text)
{
    put_escaped_bytes(out, (const uint8_t *)text, strlen(text));
}

static void put_integer(struct buffer *out, const struct hp_field *field, const uint8_t *bytes)
{
    unsigned unused_bits = 64 - (field->bits ?: 8 * field->width);
    uint64_t value = 0;

    memcpy(&value, bytes, field->width);
    if (field->shift) {
        value = value >> field->shift | (uint64_t)bytes[sizeof(value)] << (64 - field->shift);
        value = value << unused_bits >> unused_bits;
    }
    if (field->is_signed && (int64_t)(value << unused_bits) < 0) {
        put(out, "-");
        put_decimal(out, -(value << unused_bits) >> unused_bits, 0, ' ');
    } else if (!field->is_signed && value > UINT32_MAX) { /* likely an address */
        put(out, "0x");
        put_hex(out, value, 0, ' ');
    } else {
        put_decimal(out, value, 0, ' ');
    }
}

/* NULL if the field lies outside the sample. */
static const uint8_t *locate(const struct hp_field *field, const struct hp_sample *sample,
                             int32_t *size)
{
    int32_t offset = field->offset;

    *size = field->size;
    if (field->place == HP_FIELD_TRAILING) {
        *size = sample->raw_size - offset;
    } else if (field->place != HP_FIELD_INLINE) {
        if (offset + 4 > sample->raw_size)
            return NULL;

        uint32_t locator = *(const loose_u32 *)(sample->raw + offset);
        offset = (int32_t)(locator & 0xffff) + (field->place == HP_FIELD_RELATIVE ? offset + 4 : 0);
        *size = (int32_t)(locator >> 16);
    }
    return *size >= 0 && offset + *size <= sample->raw_size ? sample->raw + offset : NULL;
}

static void put_field(struct buffer *out, const struct hp_field *field,
                      const struct hp_sample *sample)
{
    int32_t size;
    const uint8_t *bytes = locate(field, sample, &size);

    if (!bytes || strncmp(field->name, "common_", strlen("common_")) == 0 ||
        strcmp(field->name, "__probe_call") == 0)
        return;
    put(out, " ");
    listing_append_escaped(out, field->name);
    put(out, "=");
    if (field->kind == HP_FIELD_STRING) {
        put_escaped_bytes(out, bytes, strnlen((const char *)bytes, size));
    } else if (field->kind == HP_FIELD_FLOAT) {
        union {
            float narrow;
            double wide;
        } value;

        memcpy(&value, bytes, size);
        buffer_printf(out, "%.15g", size == sizeof(float) ? value.narrow : value.wide);
    } else if (field->kind == HP_FIELD_BYTES) {
        for (int32_t at = 0; at < size; at++)
            put_hex(out, bytes[at], 2, '0');
    } else {
        for (int32_t at = 0; at + field->width + !!field->shift <= size; at += field->width) {
            put(out, at ? "," : "");
            put_integer(out, field, bytes + at);
        }
    }
}

static void put_frame(struct buffer *out, const struct hp_frame *frame)
{
    put_hex(out, frame->addr, 16, ' ');
    put(out, " ");
    listing_append_escaped(out, frame->symbol ?: "[unknown]");
    if (frame->symbol) {
        put(out, "+0x");
        put_hex(out, frame->offset, 0, ' ');
    }
    put(out, " (");
    listing_append_escaped(out, frame->dso ?: "[unknown]");
    put(out, ")");
}

static void put_task(struct buffer *out, struct hp_run *run, const struct hp_sample *sample)
{
    const char *comm = hp_comm(run, sample->tid) ?: "[unknown]";
    size_t padding = COMM_SIZE - MIN(strlen(comm), COMM_SIZE);

    memset(buffer_extend(out, padding), ' ', padding);
    listing_append_escaped(out, comm);
    put(out, " ");
    if (sample->tid < 0)
        put(out, "     -1");
    else
        put_decimal(out, sample->tid, 7, ' ');
}

static void put_heading(struct buffer *out, const struct event *event,
                        const struct hp_sample *sample)
{
    if (sample->cpu >= 0) {
        put(out, " [");
        put_decimal(out, sample->cpu, 3, '0');
        put(out, "]");
    }
    put(out, " ");
    if (event->layout.fixed.time) {
        put_decimal(out, sample->time / SECOND, 5, ' ');
        put(out, ".");
        put_decimal(out, sample->time % SECOND / 1000, 6, '0');
        put(out, ": ");
    }
    if (sample->period && (!event->tracepoint || sample->period > 1)) {
        put_decimal(out, sample->period, 10, ' ');
        put(out, " ");
    }
    listing_append_escaped(out, event->name);
    put(out, ":");
    if (event->layout.fixed.addr) {
        put(out, " addr=0x");
        put_hex(out, sample->addr, 0, ' ');
    }
}

void listing_append(struct buffer *out, struct hp_run *run, const struct hp_sample *sample)
{
    const struct event *event = run->events.list.items[sample->event];
    const struct hp_frames *stack = hp_sample_stack(run, sample, false);

    put_task(out, run, sample);
    put_heading(out, event, sample);
    for (size_t i = 0; event->tracepoint && sample->raw && i < event->tracepoint->fields.count; i++)
        put_field(out, &event->tracepoint->fields.items[i], sample);
    if (stack) {
        for (int i = 0; i < stack->count; i++) {
            put(out, "\n\t");
            put_frame(out, &stack->items[i]);
        }
        put(out, sample->truncated ? "\n\t               0 [truncated] ([unknown])\n" : "\n");
    } else if (event->layout.fixed.ip && !event->tracepoint) {
        put(out, " ");
        put_frame(out, hp_locate(run, sample->ip, sample->pid, sample->kernel, HP_NAMES)->items);
    }
    put(out, "\n");
}
