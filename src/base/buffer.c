#include "base/buffer.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

void *buffer_extend(struct buffer *buffer, size_t size)
{
    buffer->bytes = array_grow(buffer->bytes, &buffer->capacity, buffer->size + size + 1, 1);
    buffer->size += size;
    buffer->bytes[buffer->size] = '\0';
    return buffer->bytes + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), bytes, size);
}

void buffer_append_u32(struct buffer *buffer, uint32_t value)
{
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_append_u64(struct buffer *buffer, uint64_t value)
{
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_append_zeros(struct buffer *buffer, size_t size)
{
    memset(buffer_extend(buffer, size), 0, size);
}

void buffer_append_padded(struct buffer *buffer, const char *text, size_t unit)
{
    size_t length = strlen(text);

    buffer_append(buffer, text, length);
    buffer_append_zeros(buffer, ALIGN_UP(length + 1, unit) - length);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    int length;

    WITH_ARGUMENTS(format, length = vsnprintf(NULL, 0, format, arguments));
    if (length <= 0)
        return;
    WITH_ARGUMENTS(format, vsnprintf(buffer_extend(buffer, length), length + 1, format, arguments));
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size = size;
        buffer->bytes[size] = '\0';
    }
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    if (size) {
        memmove(buffer->bytes, buffer->bytes + size, buffer->size - size);
        buffer_truncate(buffer, buffer->size - size);
    }
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->bytes ? buffer->bytes : "";
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
