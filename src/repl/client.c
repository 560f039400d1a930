#include "repl/client.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "repl/terminal.h"

static void show_plainly(void *context, int fd, const char *text, size_t size)
{
    (void)context;
    fd_write_all(fd, text, size);
}

/* False if the server hung up instead of answering. */
static bool ask(struct link *link, enum message kind, const char *text, size_t size)
{
    link_send(link, kind, text, size);
    while (link->unanswered && !link->closed)
        link_receive(link);
    return !link->unanswered;
}

/* Shows what is still on its way, such as the last words of a hook. */
static void hang_up(struct link *link)
{
    link->show = show_plainly;
    shutdown(link->fd, SHUT_WR);
    while (!link->closed && !link->unanswered)
        link_receive(link);
    link_close(link);
}

int client_evaluate(int fd, const char *code)
{
    struct link link = {.fd = fd, .show = show_plainly};
    bool answered = ask(&link, MESSAGE_CHUNK, code, strlen(code));

    link_close(&link);
    if (!answered)
        return EXIT_CANNOT_RUN;
    return link.verdict == MESSAGE_DONE ? 0 : EXIT_LINE_FAILED;
}

/* Appends to `input`, and shows output meanwhile. False at the end of stdin or of the server. */
static bool read_input(struct link *link, struct buffer *input)
{
    struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0}, {link->fd, POLLIN, 0}};
    char bytes[4096];

    poll(watched, COUNT_OF(watched), -1);
    if (watched[1].revents)
        link_receive(link);
    if (!watched[0].revents)
        return !link->closed;

    ssize_t got = read(STDIN_FILENO, bytes, sizeof(bytes));
    buffer_append(input, bytes, MAX(got, 0));
    return got > 0;
}

/* Returns whether every line succeeded. */
static bool feed_lines(struct link *link)
{
    AUTO_BUFFER struct buffer input = {0};
    bool succeeded = true;

    for (bool more = true; more || input.size;) {
        const char *text = buffer_text(&input);
        const char *newline = memchr(text, '\n', input.size);

        if (!newline && more) {
            /* Just enough of an overlong line is kept to get it refused. */
            buffer_truncate(&input, LONGEST_LINE + 1);
            more = read_input(link, &input);
            continue;
        }

        size_t length = newline ? (size_t)(newline - text) : input.size;
        AUTO_FREE char *line = xstrndup(text, length);

        if (is_quit_command(line))
            break;
        if (!ask(link, MESSAGE_LINE, text, length))
            return false;
        succeeded &= link->verdict != MESSAGE_FAILED;
        buffer_consume(&input, MIN(length + 1, input.size));
    }
    /* Unfinished code gets its syntax error. */
    if (link->verdict == MESSAGE_MORE)
        succeeded &= ask(link, MESSAGE_CHUNK, "", 0) && link->verdict == MESSAGE_DONE;
    return succeeded;
}

int client_converse(int fd)
{
    struct link link = {.fd = fd, .show = show_plainly};
    int status = 0;

    /* The answer comes once the recording runs, so a failed start leaves the terminal alone. */
    if (!ask(&link, MESSAGE_LINE, "", 0))
        status = EXIT_CANNOT_RUN;
    else if (isatty(STDIN_FILENO) && (isatty(STDOUT_FILENO) || isatty(STDERR_FILENO)))
        terminal_converse(&link);
    else if (!feed_lines(&link))
        status = EXIT_LINE_FAILED;
    hang_up(&link);
    return status;
}
