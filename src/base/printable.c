#include "base/printable.h"

#include "base/text.h"

/* Such a line cannot be taken for a message of its own. */
static bool continues_message(const char *text)
{
    return starts_with(text, "\n  ") || starts_with(text, "\n\t") ||
           starts_with(text, "\nstack traceback:\n\t");
}

void printable_append_message(struct buffer *out, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = *text == '\t' || continues_message(text)
                            ? 1
                            : printable_length((const uint8_t *)text, end - text);

        if (length)
            buffer_append(out, text, length);
        else
            buffer_printf(out, "\\x%02x", (uint8_t)*text);
        text += length ?: 1;
    }
}

char *printable_copy(const char *text)
{
    AUTO_BUFFER struct buffer shown = {0};

    printable_append_message(&shown, text);
    return xstrdup(buffer_text(&shown));
}
