#include "run/prompt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "repl/client.h"
#include "run/signals.h"
#include "script/stdio.h"

/* Queued lines run for this long before events get their turn. */
#define SERVING_SLICE (2 * MILLISECOND)
#define STOP_CHECK_MS 50

int prompt_fork_console(struct prompt *prompt)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno("cannot start the prompt");

    int pid = fork();
    if (pid == 0) {
        /* What `-o -` writes to must close when the recorder is done with it. */
        dup2(ends[1], STDERR_FILENO + 1);
        closefrom(STDERR_FILENO + 2);
        signal(SIGUSR1, SIG_IGN);
        signal(SIGUSR2, SIG_IGN);
        _exit(client_converse(STDERR_FILENO + 1));
    }
    close_indirect(&ends[1]);
    if (pid < 0) {
        close_indirect(&ends[0]);
        return fail_errno("cannot start the prompt");
    }
    prompt->console_pid = pid;
    prompt->console_fd = ends[0];
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        prompt->console_shows[fd] = isatty(STDIN_FILENO) && isatty(fd);

    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return dup2(nothing, STDIN_FILENO) < 0 ? fail_errno("cannot open /dev/null") : 0;
}

static bool divert(void *context, int fd, const char *text, size_t size)
{
    const struct prompt *prompt = context;
    int client = engine_listener(prompt->engine) ?: prompt->serving;
    enum message kind = fd == STDERR_FILENO ? MESSAGE_ERROR_OUTPUT : prompt->output_kind;
    bool reached = client && server_print(prompt->server, client, kind, text, size);

    /* The fault of a client's hook is also news for whoever is recording. */
    if (prompt->serving || (reached && (fd == STDOUT_FILENO || client == CONSOLE_CLIENT)))
        return true;
    return prompt->console_shows[fd] &&
           server_print(prompt->server, CONSOLE_CLIENT, kind, text, size);
}

static void on_request(void *context)
{
    const struct prompt *prompt = context;

    stream_interrupt(prompt->stream);
    prompt->wake(prompt->context);
}

static void on_interrupt(void *context)
{
    engine_cancel_line(((struct prompt *)context)->engine, true);
}

static void on_console_left(void *context)
{
    struct prompt *prompt = context;

    if (!atomic_exchange(&prompt->console_left, true))
        signals_request_stop();
}

int prompt_open(struct prompt *prompt, const char *socket_path, void (*wake)(void *context),
                void *context)
{
    int console_fd = prompt->console_pid ? prompt->console_fd : -1;

    if (!prompt->console_pid && !socket_path)
        return 0;
    prompt->wake = wake;
    prompt->context = context;
    prompt->output_kind = MESSAGE_OUTPUT;
    if (engine_prepare_prompt(prompt->engine))
        return -1;
    prompt->console_fd = -1;
    prompt->server =
        server_start(socket_path, console_fd,
                     (struct server_events){prompt, on_request, on_interrupt, on_console_left});
    if (!prompt->server)
        return -1;
    stdio_divert(divert, prompt);
    return 0;
}

static enum message run_request(struct prompt *prompt, const struct request *request)
{
    static const enum message verdicts[] = {
        [HP_LINE_DONE] = MESSAGE_DONE,
        [HP_LINE_FAILED] = MESSAGE_FAILED,
        [HP_LINE_UNFINISHED] = MESSAGE_MORE,
    };
    static const char *const actions[UINT8_MAX + 1] = {
        [MESSAGE_LINE] = "line",       [MESSAGE_CHUNK] = "chunk",   [MESSAGE_COMPLETE] = "complete",
        [MESSAGE_TOO_LONG] = "refuse", [MESSAGE_GOODBYE] = "leave", [MESSAGE_WATCH] = "chunk",
    };
    struct hp_line line = {
        .client = request->client,
        .action = actions[(uint8_t)request->kind] ?: "cancel",
        .text = buffer_text(&request->text),
        .size = request->text.size,
        .longest = LONGEST_LINE,
    };

    return verdicts[engine_evaluate(prompt->engine, &line)];
}

static void serve_one(struct prompt *prompt, struct request *request)
{
    bool wants_reply = request->kind == MESSAGE_COMPLETE || request->kind == MESSAGE_WATCH;

    stdio_flush();
    prompt->serving = request->client;
    prompt->output_kind = wants_reply ? MESSAGE_REPLY : MESSAGE_OUTPUT;

    enum message verdict = run_request(prompt, request);
    stdio_flush();
    prompt->serving = 0;
    prompt->output_kind = MESSAGE_OUTPUT;
    /* After the answer, no interrupt for this request can come any more. */
    server_answer(prompt->server, verdict);
    engine_cancel_line(prompt->engine, false);
    buffer_free(&request->text);
}

void prompt_serve(struct prompt *prompt, bool busy)
{
    struct request request;

    if (!prompt->server || !server_has_requests(prompt->server))
        return;

    uint64_t start = clock_now();
    if (!busy || start >= prompt->resting_until) {
        while (clock_now() < start + SERVING_SLICE && server_take(prompt->server, &request))
            serve_one(prompt, &request);
        prompt->resting_until = clock_now() + (clock_now() - start);
    }
    if (server_has_requests(prompt->server) && !busy)
        prompt->wake(prompt->context);
}

static void notify(void *fd)
{
    eventfd_write(*(int *)fd, 1);
}

int prompt_converse(struct prompt *prompt)
{
    AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int result = prompt_open(prompt, NULL, notify, &wake_fd);
    /* A script that stopped the replay early has left something to look at. */
    bool was_stopped = prompt->stream->stopped;
    eventfd_t ignored;

    prompt->stream->stopped = false;
    while (prompt->server && !stop_time() && !prompt->stream->stopped) {
        poll(&(struct pollfd){wake_fd, POLLIN, 0}, 1, STOP_CHECK_MS);
        eventfd_read(wake_fd, &ignored);
        prompt_serve(prompt, false);
    }
    prompt->stream->stopped |= was_stopped;
    prompt_close(prompt);
    return result;
}

void prompt_close_console(struct prompt *prompt)
{
    if (!prompt->console_pid)
        return;
    prompt->console_left = true;
    stdio_flush();
    if (prompt->server)
        server_dismiss_console(prompt->server);
    /* The held workload has a copy of the descriptor, so closing ours would not be noticed. */
    shutdown(prompt->console_fd, SHUT_RDWR);
    close_indirect(&prompt->console_fd);
    TEMP_FAILURE_RETRY(waitpid(prompt->console_pid, NULL, 0));
    prompt->console_pid = 0;
}

void prompt_close(struct prompt *prompt)
{
    prompt_close_console(prompt);
    if (!prompt->server)
        return;
    stdio_flush();
    stdio_divert(NULL, NULL);
    server_stop(prompt->server);
    prompt->server = NULL;
}
