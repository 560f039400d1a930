#include "repl/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/files.h"

#define MOST_REQUESTS_WAITING 64
#define MOST_UNSENT (4 << 20)
#define READ_SIZE 4096

struct connection *connection_new(int id, int fd)
{
    struct connection *connection = xzalloc(sizeof(*connection));

    connection->id = id;
    connection->fd = fd;
    return connection;
}

void connection_free(struct connection *connection)
{
    array_each (request, &connection->requests)
        buffer_free(&request->text);
    array_free(&connection->requests);
    buffer_free(&connection->received);
    buffer_free(&connection->unsent);
    close_indirect(&connection->fd);
    free(connection);
}

size_t connection_unsent(const struct connection *connection)
{
    return connection->unsent.size - connection->sent;
}

bool connection_is_congested(const struct connection *connection)
{
    return connection_unsent(connection) > MOST_UNSENT;
}

short connection_interest(const struct connection *connection)
{
    bool has_room = !connection->said_all && connection->requests.count < MOST_REQUESTS_WAITING;

    return (short)((has_room ? POLLIN : 0) | (connection_unsent(connection) ? POLLOUT : 0));
}

static void add_request(struct connection *connection, enum message kind, const char *text,
                        size_t size)
{
    struct request request = {.client = connection->id, .kind = kind};

    buffer_append(&request.text, text, size);
    if (kind == MESSAGE_LINE && is_quit_command(buffer_text(&request.text)))
        request.kind = MESSAGE_GOODBYE;
    connection->said_all |= request.kind == MESSAGE_GOODBYE;
    connection->interrupted |= kind == MESSAGE_INTERRUPT;
    array_push(&connection->requests, request);
}

/* Both return how many bytes they have used: zero if they need more. */
static size_t take_frame(struct connection *connection, const char *bytes, size_t size)
{
    struct frame frame = {0};
    size_t used = frame_parse(bytes, size, &frame);

    connection->framed = true;
    if (frame.size > LONGEST_LINE) {
        add_request(connection, MESSAGE_TOO_LONG, NULL, 0);
        add_request(connection, MESSAGE_GOODBYE, NULL, 0);
    } else if (used) {
        add_request(connection, frame.kind, frame.text, frame.size);
    }
    return used;
}

static size_t take_line(struct connection *connection, const char *bytes, size_t size)
{
    const char *newline = memchr(bytes, '\n', size);
    size_t length = newline ? (size_t)(newline - bytes) : size;

    if (!connection->skipping_line && length > LONGEST_LINE) {
        add_request(connection, MESSAGE_TOO_LONG, NULL, 0);
        connection->skipping_line = true;
    }
    if (!newline)
        return connection->skipping_line ? size : 0;
    if (!connection->skipping_line)
        add_request(connection, MESSAGE_LINE, bytes, length);
    connection->skipping_line = false;
    return length + 1;
}

void connection_receive(struct connection *connection)
{
    struct buffer *received = &connection->received;
    char bytes[READ_SIZE];
    ssize_t got = recv(connection->fd, bytes, sizeof(bytes), MSG_DONTWAIT);
    size_t at = 0;

    /* A line without its end is never run: it may be half of something else. */
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            add_request(connection, MESSAGE_GOODBYE, NULL, 0);
        return;
    }
    buffer_append(received, bytes, got);
    for (size_t used = 1; used && at < received->size && !connection->said_all; at += used) {
        bool is_frame = received->bytes[at] == FRAME_MARK && !connection->skipping_line;

        used = (is_frame ? take_frame : take_line)(connection, received->bytes + at,
                                                   received->size - at);
    }
    buffer_consume(received, at);
}

void connection_queue(struct connection *connection, enum message kind, const void *text,
                      size_t size)
{
    if (connection->unreachable)
        return;
    if (connection->framed)
        frame_append(&connection->unsent, kind, text, size);
    else
        buffer_append(&connection->unsent, text, size);
}

void connection_offer(struct connection *connection, enum message kind, const void *text,
                      size_t size)
{
    if (connection_is_congested(connection))
        connection->dropped_bytes += size;
    else
        connection_queue(connection, kind, text, size);
}

void connection_send(struct connection *connection)
{
    struct buffer *unsent = &connection->unsent;
    ssize_t sent = send(connection->fd, unsent->bytes + connection->sent,
                        connection_unsent(connection), MSG_DONTWAIT | MSG_NOSIGNAL);

    connection->unreachable |= sent < 0 && errno != EAGAIN;
    connection->sent = connection->unreachable ? unsent->size : connection->sent + MAX(sent, 0);
    if (connection->sent >= unsent->size / 2) {
        buffer_consume(unsent, connection->sent);
        connection->sent = 0;
    }
    if (connection->dropped_bytes && !unsent->size) {
        AUTO_FREE char *notice =
            xformat("\nhookperf: %" PRIu64 " bytes of output were not read in time, and are gone\n",
                    connection->dropped_bytes);

        connection->dropped_bytes = 0;
        connection_queue(connection, MESSAGE_ERROR_OUTPUT, notice, strlen(notice));
    }
}
