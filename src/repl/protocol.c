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

/* What follows the command; NULL if the line is not that command. */
static const char *argument_of(const char *line, const char *command)
{
    line += strspn(line, BLANKS);
    if (!starts_with(line, command) || !strchr(BLANKS, line[strlen(command)]))
        return NULL;
    line += strlen(command);
    return line + strspn(line, BLANKS);
}

bool is_quit_command(const char *line)
{
    const char *argument = argument_of(line, ".quit");

    return argument && !*argument;
}

bool is_watch_command(const char *line)
{
    return argument_of(line, ".watch");
}
