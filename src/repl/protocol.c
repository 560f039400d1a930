#include "repl/protocol.h"

#include <string.h>

#include "base/text.h"

#define BLANKS " \t\r\n"

void frame_append(struct buffer *out, enum message kind, const void *text, size_t size)
{
    struct frame_header header = {FRAME_MARK, (char)kind, size};

    buffer_append(out, &header, sizeof(header));
    buffer_append(out, text, size);
}

size_t frame_parse(const char *bytes, size_t size, struct frame *frame)
{
    struct frame_header header;

    if (size < sizeof(header))
        return 0;
    memcpy(&header, bytes, sizeof(header));
    *frame = (struct frame){(enum message)header.kind, bytes + sizeof(header), header.size};
    return size - sizeof(header) >= header.size ? sizeof(header) + header.size : 0;
}

bool is_quit_command(const char *line)
{
    line += strspn(line, BLANKS);
    if (!starts_with(line, ".quit"))
        return false;
    line += strlen(".quit");
    return line[strspn(line, BLANKS)] == '\0';
}
