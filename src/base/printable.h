/* Which bytes of a name may reach a terminal as they are. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

/* Escapes control characters. A newline stays only if the next line is indented. */
void printable_append_message(struct buffer *out, const char *text);
/* The same as a string, which the caller frees. */
char *printable_copy(const char *text);

/* The length of the character at `text`, or zero if it is a control or not UTF-8. */
static inline size_t printable_length(const uint8_t *text, size_t size)
{
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};

    if (*text < 0x80)
        return *text >= ' ' && *text != 0x7f;

    size_t length = __builtin_clz(~((uint32_t)*text << 24));
    if (length < 2 || length > MIN(size, 4))
        return 0;

    uint32_t code = *text & 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= lowest[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}
