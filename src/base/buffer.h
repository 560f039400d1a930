/* Growable bytes. A zeroed buffer is empty; once written to, a NUL follows its contents. */
#pragma once

#include "base/ctypes.h"
#include "base/error.h"

struct buffer {
    char *bytes;
    size_t size;
    size_t capacity;
};

/* Grows the buffer by `size` bytes, which the caller fills. */
void *buffer_extend(struct buffer *buffer, size_t size) __attribute__((returns_nonnull));
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append_u32(struct buffer *buffer, uint32_t value);
void buffer_append_u64(struct buffer *buffer, uint64_t value);
void buffer_append_zeros(struct buffer *buffer, size_t size);
/* Appends the text with its NUL, then zeros until a multiple of `unit` has been added. */
void buffer_append_padded(struct buffer *buffer, const char *text, size_t unit);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_truncate(struct buffer *buffer, size_t size);
/* Removes the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
const char *buffer_text(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))
