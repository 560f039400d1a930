#include "stream/saved.h"

#include "base/memory.h"

bool saved_is_complete(const struct record *record)
{
    const struct saved_notes *notes = (const void *)record;
    const struct saved_stack *stack = (const void *)record;

    switch (record->misc) {
    case HP_SAVED_NOTES:
        return record->size >= sizeof(*notes) && notes->size <= record->size - sizeof(*notes);
    case HP_SAVED_EVENT:
        return record->size >= sizeof(struct hp_saved_event);
    case HP_SAVED_STACK:
        return record->size >= sizeof(*stack) &&
               stack->length <= (record->size - sizeof(*stack)) / sizeof(uint64_t);
    case HP_SAVED_FRAME:
        return record->size >= sizeof(struct frame_record);
    default:
        return record->size >= sizeof(struct saved_loss);
    }
}

static struct record header_of(int kind, size_t size)
{
    return (struct record){HP_RECORD_SAVED, kind, ALIGN_UP(size, sizeof(uint64_t))};
}

void saved_encode_notes(struct buffer *out, const char *text, size_t size, uint64_t time)
{
    for (size_t at = 0, part; at < size; at += part) {
        part = MIN(size - at, LARGEST_SAVED_RECORD - sizeof(struct saved_notes));

        struct saved_notes notes = {header_of(HP_SAVED_NOTES, sizeof(notes) + part), time, part};
        buffer_append(out, &notes, sizeof(notes));
        buffer_append(out, text + at, part);
        buffer_append_zeros(out, notes.header.size - sizeof(notes) - part);
    }
}

void saved_encode_frame(struct buffer *out, const struct frame_record *start, const char *texts,
                        size_t size)
{
    struct frame_record frame = *start;

    size = MIN(size, LARGEST_SAVED_RECORD - sizeof(frame));
    frame.header = header_of(HP_SAVED_FRAME, sizeof(frame) + size);
    buffer_append(out, &frame, sizeof(frame));
    buffer_append(out, texts, size);
    buffer_append_zeros(out, frame.header.size - sizeof(frame) - size);
}

void saved_encode_loss(struct buffer *out, uint64_t count, const char *why, uint64_t time)
{
    size_t length = strlen(why);
    struct saved_loss loss = {header_of(HP_SAVED_LOSS, sizeof(loss) + length), time, count};

    buffer_append(out, &loss, sizeof(loss));
    buffer_append(out, why, length);
    buffer_append_zeros(out, loss.header.size - sizeof(loss) - length);
}
