#include "repl/terminal.h"

#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "base/clock.h"
#include "base/files.h"
#include "repl/history.h"
#include "repl/view.h"

#define CONTROL_C '\003'
/* How long the start of a line of output waits for its end, while the user is typing. */
#define PARTIAL_LINE_MS 50

struct terminal {
    struct link *link;
    EditLine *editor;
    FILE *screen;
    struct line_history history;
    struct buffer typed; /* read from the keyboard, and not yet given to the editor */
    bool hung_up;
    bool editing, line_hidden, cancelled;
    struct buffer partial_line;
    struct view watched;
};

static volatile sig_atomic_t resized, terminated;

static void on_signal(int number)
{
    resized |= number == SIGWINCH;
    terminated |= number != SIGWINCH;
}

static struct terminal *terminal_of(EditLine *editor)
{
    struct terminal *terminal;

    el_get(editor, EL_CLIENTDATA, &terminal);
    return terminal;
}

static char *prompt(EditLine *editor)
{
    return terminal_of(editor)->link->verdict == MESSAGE_MORE ? "     ...> " : "hookperf> ";
}

static size_t screen_width(const struct terminal *terminal)
{
    struct winsize size = {0};

    ioctl(fileno(terminal->screen), TIOCGWINSZ, &size);
    return size.ws_col ?: 80;
}

static void hide_line(struct terminal *terminal)
{
    if (!terminal->editing || terminal->line_hidden)
        return;

    const LineInfoW *line = el_wline(terminal->editor);
    size_t column = strlen(prompt(terminal->editor));

    for (const wchar_t *at = line->buffer; at < line->cursor; at++)
        column += MAX(wcwidth(*at), 0);
    if (column >= screen_width(terminal))
        fprintf(terminal->screen, "\033[%zuA", column / screen_width(terminal));
    fputs(ERASE_BELOW, terminal->screen);
    fflush(terminal->screen);
    terminal->line_hidden = true;
}

static void restore_line(struct terminal *terminal)
{
    if (terminal->line_hidden)
        el_set(terminal->editor, EL_REFRESH);
    terminal->line_hidden = false;
}

static void show(void *context, int fd, const char *text, size_t size)
{
    struct terminal *terminal = context;
    struct buffer *partial = &terminal->partial_line;

    if (!isatty(fd)) {
        fd_write_all(fd, text, size);
        return;
    }
    buffer_append(partial, text, size);

    const char *last_newline = memrchr(buffer_text(partial), '\n', partial->size);
    if (last_newline) {
        hide_line(terminal);
        view_erase(&terminal->watched, terminal->screen);
        fd_write_all(fd, partial->bytes, last_newline + 1 - partial->bytes);
        buffer_consume(partial, last_newline + 1 - partial->bytes);
    }
}

static void end_partial_line(struct terminal *terminal)
{
    if (terminal->partial_line.size)
        show(terminal, fileno(terminal->screen), "\n", 1);
}

static bool is_over(const struct terminal *terminal)
{
    return terminal->hung_up || terminal->link->closed || terminated;
}

/* Waits once for the keyboard or the server. `milliseconds` is as for poll(). */
static void pump(struct terminal *terminal, int milliseconds)
{
    struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0}, {terminal->link->fd, POLLIN, 0}};
    char keys[256];

    if (poll(watched, COUNT_OF(watched),
             terminal->partial_line.size ? PARTIAL_LINE_MS : milliseconds) == 0)
        end_partial_line(terminal);
    if (resized) {
        resized = false;
        el_resize(terminal->editor);
    }
    if (watched[0].revents) {
        ssize_t got = read(STDIN_FILENO, keys, sizeof(keys));

        terminal->hung_up |= got <= 0;
        buffer_append(&terminal->typed, keys, MAX(got, 0));
    }
    if (watched[1].revents)
        link_receive(terminal->link);
    restore_line(terminal);
    view_draw(&terminal->watched, terminal->screen);
}

/* False if Ctrl-C has cut that short. */
static bool await_answers(struct terminal *terminal)
{
    struct buffer *typed = &terminal->typed;
    bool is_interrupted = false;

    while (terminal->link->unanswered && !is_over(terminal)) {
        pump(terminal, -1);

        const char *interrupt = memrchr(buffer_text(typed), CONTROL_C, typed->size);
        if (interrupt && terminal->link->unanswered && !terminal->editing) {
            buffer_consume(typed, interrupt + 1 - typed->bytes);
            link_send(terminal->link, MESSAGE_INTERRUPT, NULL, 0);
            is_interrupted = true;
        }
    }
    end_partial_line(terminal);
    return !is_interrupted;
}

static int read_key(EditLine *editor, wchar_t *key)
{
    struct terminal *terminal = terminal_of(editor);
    struct buffer *typed = &terminal->typed;

    for (; !is_over(terminal); pump(terminal, -1)) {
        size_t length = mbrtowc(key, buffer_text(typed), typed->size, &(mbstate_t){0});

        if (length == (size_t)-2) /* not yet a whole character */
            continue;
        if (length == (size_t)-1)
            *key = L'?';
        buffer_consume(typed, length == (size_t)-1 ? 1 : MAX(length, 1));
        return 1;
    }
    hide_line(terminal);
    return 0;
}

static unsigned char cancel_line(EditLine *editor, int key)
{
    (void)key;
    terminal_of(editor)->cancelled = true;
    fputs("^C\n", terminal_of(editor)->screen);
    return CC_NEWLINE;
}

static void list_candidates(struct terminal *terminal, const string_list *candidates)
{
    size_t width = 0;

    array_each (candidate, candidates)
        width = MAX(width, strlen(*candidate) + 2);

    size_t columns = MAX(screen_width(terminal) / MAX(width, 1), 1);
    hide_line(terminal);
    for (size_t i = 0; i < candidates->count; i++) {
        bool ends_row = (i + 1) % columns == 0 || i + 1 == candidates->count;

        fprintf(terminal->screen, "%-*s%s", ends_row ? 0 : (int)width, candidates->items[i],
                ends_row ? "\n" : "");
    }
    restore_line(terminal);
}

static size_t common_length(const string_list *candidates)
{
    size_t length = strlen(candidates->items[0]);

    array_each (candidate, candidates) {
        while (strncmp(*candidate, candidates->items[0], length) != 0)
            length--;
    }
    return length;
}

static unsigned char complete(EditLine *editor, int key)
{
    struct terminal *terminal = terminal_of(editor);
    struct link *link = terminal->link;
    const LineInfo *line = el_line(editor);
    string_list candidates = {0};

    (void)key;
    buffer_truncate(&link->reply, 0);
    link_send(link, MESSAGE_COMPLETE, line->buffer, line->cursor - line->buffer);
    await_answers(terminal);
    restore_line(terminal);

    char *rest = link->reply.bytes;
    size_t stem = strlen(strsep(&rest, "\n") ?: "");

    for (char *candidate; (candidate = strsep(&rest, "\n"));) {
        if (*candidate)
            array_push(&candidates, candidate);
    }

    size_t common = candidates.count ? common_length(&candidates) : 0;
    unsigned char outcome = candidates.count ? CC_REFRESH : CC_REFRESH_BEEP;

    if (common > stem) {
        candidates.items[0][common] = '\0';
        el_insertstr(editor, candidates.items[0] + stem);
    } else if (candidates.count > 1) {
        list_candidates(terminal, &candidates);
    }
    array_free(&candidates);
    return outcome;
}

static void set_up_editor(struct terminal *terminal)
{
    EditLine *editor = el_init("hookperf", stdin, terminal->screen, stderr);

    terminal->editor = editor;
    el_set(editor, EL_CLIENTDATA, terminal);
    el_set(editor, EL_PROMPT, prompt);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, terminal->history.lines);
    el_set(editor, EL_GETCFN, read_key);
    /* The narrow form of this call leaks its copies of the strings. */
    el_wset(editor, EL_ADDFN, L"complete", L"Complete a name", complete);
    el_wset(editor, EL_ADDFN, L"cancel", L"Drop the line", cancel_line);
    /* Ctrl-C must never become a signal, which would reach the recorder and the workload. */
    el_set(editor, EL_SETTY, "-d", "-isig", NULL);
    el_set(editor, EL_SETTY, "-x", "-isig", "-icanon", "-echo", NULL);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_source(editor, NULL);
    el_set(editor, EL_BIND, "^I", "complete", NULL);
    el_set(editor, EL_BIND, "^C", "cancel", NULL);
}

/* False if the line has failed. */
static bool refresh_watched(struct terminal *terminal, const char *line)
{
    struct link *link = terminal->link;
    struct view *view = &terminal->watched;

    buffer_truncate(&link->reply, 0);
    link_send(link, MESSAGE_WATCH, line, strlen(line));
    if (!await_answers(terminal) || link->unanswered || link->verdict != MESSAGE_DONE)
        return false;
    view_erase(view, terminal->screen);
    buffer_truncate(&view->text, 0);
    buffer_printf(&view->text, "%s", link->reply.size ? buffer_text(&link->reply) : "\n");
    view_draw(view, terminal->screen);
    return true;
}

/* Runs the line each second, until a key is pressed. The last result stays, and is not cut. */
static void watch(struct terminal *terminal, const char *line)
{
    struct view *view = &terminal->watched;
    /* What was typed ahead is meant for the prompt, and the key that ends a watch is not. */
    size_t typed_ahead = terminal->typed.size;
    uint64_t due = 0;

    do {
        uint64_t now = clock_now();

        if (now < due)
            pump(terminal, (int)((due - now) / MILLISECOND) + 1);
        else if (refresh_watched(terminal, line))
            due = now + SECOND;
        else
            break;
    } while (!terminal->typed.size && !is_over(terminal));
    if (!typed_ahead)
        buffer_truncate(&terminal->typed, 0);
    view_erase(view, terminal->screen);
    fputs(buffer_text(&view->text), terminal->screen);
    fflush(terminal->screen);
    buffer_free(&view->text);
}

/* False when the user has left. */
static bool take_turn(struct terminal *terminal)
{
    int length;

    terminal->editing = true;
    terminal->cancelled = false;

    const char *typed = el_gets(terminal->editor, &length);
    terminal->editing = terminal->line_hidden = false;
    if (is_over(terminal))
        return false;
    if (terminal->cancelled) {
        link_send(terminal->link, MESSAGE_INTERRUPT, NULL, 0);
        return true;
    }
    if (!typed) {
        fputc('\n', terminal->screen);
        return false;
    }

    AUTO_FREE char *line =
        xstrndup(typed, strlen(typed) - (length && typed[strlen(typed) - 1] == '\n'));
    if (is_quit_command(line))
        return false;
    if (*line)
        line_history_add(&terminal->history, line);
    if (is_watch_command(line) && terminal->link->verdict != MESSAGE_MORE)
        watch(terminal, line);
    else
        link_send(terminal->link, MESSAGE_LINE, line, strlen(line));
    return true;
}

/* After the recorder was killed, the shell may have taken the terminal back and set it its way. */
static void leave_terminal(struct terminal *terminal, const struct termios *original)
{
    struct termios now;
    bool is_ours = tcgetattr(STDIN_FILENO, &now) == 0 && !(now.c_lflag & ISIG);

    el_end(terminal->editor);
    tcsetattr(STDIN_FILENO, TCSADRAIN, is_ours ? original : &now);
}

void terminal_converse(struct link *link)
{
    static const int caught[] = {SIGWINCH, SIGTERM, SIGHUP, SIGINT, SIGQUIT};
    struct terminal terminal = {.link = link, .screen = isatty(STDOUT_FILENO) ? stdout : stderr};
    struct termios original;

    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaction(caught[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    setlocale(LC_CTYPE, "");
    tcgetattr(STDIN_FILENO, &original);
    line_history_open(&terminal.history);
    set_up_editor(&terminal);
    link->show = show;
    link->context = &terminal;

    while (!is_over(&terminal) && take_turn(&terminal))
        await_answers(&terminal);
    end_partial_line(&terminal);

    signal(SIGTTOU, SIG_IGN);
    leave_terminal(&terminal, &original);
    line_history_close(&terminal.history);
    buffer_free(&terminal.typed);
    buffer_free(&terminal.partial_line);
}
