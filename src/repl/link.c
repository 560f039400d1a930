#include "repl/link.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"

void link_send(struct link *link, enum message kind, const char *text, size_t size)
{
    AUTO_BUFFER struct buffer frame = {0};

    if (size > LONGEST_LINE)
        frame_append(&frame, MESSAGE_TOO_LONG, NULL, 0);
    else
        frame_append(&frame, kind, text, size);
    link->unanswered++;
    /* If this fails the server is gone, which the next read shows. */
    for (size_t done = 0; done < frame.size;) {
        ssize_t sent = send(link->fd, frame.bytes + done, frame.size - done, MSG_NOSIGNAL);

        if (sent < 0 && errno != EINTR)
            break;
        done += MAX(sent, 0);
    }
}

static void handle(struct link *link, const struct frame *frame)
{
    switch (frame->kind) {
    case MESSAGE_OUTPUT:
        link->show(link->context, STDOUT_FILENO, frame->text, frame->size);
        break;
    case MESSAGE_ERROR_OUTPUT:
        link->show(link->context, STDERR_FILENO, frame->text, frame->size);
        break;
    case MESSAGE_REPLY:
        buffer_append(&link->reply, frame->text, frame->size);
        break;
    default:
        link->verdict = frame->kind;
        link->unanswered -= link->unanswered > 0;
    }
}

void link_receive(struct link *link)
{
    struct buffer *received = &link->received;
    char bytes[64 << 10];
    ssize_t got = recv(link->fd, bytes, sizeof(bytes), 0);
    size_t at = 0;

    link->closed |= got == 0 || (got < 0 && errno != EINTR);
    buffer_append(received, bytes, MAX(got, 0));
    for (size_t used = 1; used && at < received->size; at += used) {
        /* A refusal comes as plain text, before the server has heard from us. */
        struct frame frame = {MESSAGE_ERROR_OUTPUT, received->bytes + at, received->size - at};

        used = received->bytes[at] == FRAME_MARK ? frame_parse(frame.text, frame.size, &frame)
                                                 : frame.size;
        if (used)
            handle(link, &frame);
    }
    buffer_consume(received, at);
}

void link_close(struct link *link)
{
    close_indirect(&link->fd);
    buffer_free(&link->received);
    buffer_free(&link->reply);
}
