#include "bpf/compile/clang.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"

/* Output N is clang's descriptor N + 1. */
enum {
    OBJECT,
    MESSAGES,
    DEPENDENCIES,
    OUTPUTS
};

#define RULE_TARGET "object"

static char *const output_flags[] = {"-o", "-", "-MD", "-MT", RULE_TARGET, "-MF", "/dev/fd/3"};

const char *clang_name(void)
{
    const char *chosen = getenv("CLANG");

    return chosen && *chosen ? chosen : "clang";
}

static void show_command(char *const *argv)
{
    AUTO_BUFFER struct buffer line = {0};

    for (; *argv; argv++) {
        const char *quote = strpbrk(*argv, " \t\"$") ? "'" : "";

        buffer_printf(&line, " %s%s%s", quote, *argv, quote);
    }
    log_detail("running%s", buffer_text(&line));
}

static int spawn(const char *directory, char *const *argv, const int *outputs, pid_t *pid)
{
    /* A relative $CLANG is meant from here, not from where the compiler runs. */
    AUTO_FREE char *program = strchr(argv[0], '/') ? path_from_root(argv[0]) : xstrdup(argv[0]);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, directory);
    for (int i = 0; i < OUTPUTS; i++)
        posix_spawn_file_actions_adddup2(&actions, outputs[i], i + 1);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    int error = posix_spawnp(pid, program, &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return fail("cannot run %s: %s; install clang, name it in $CLANG, or load a compiled .o",
                    argv[0], strerror(error));
    return 0;
}

static int read_output(int fd, struct buffer *contents)
{
    lseek(fd, 0, SEEK_SET);
    return fd_read_all(fd, contents);
}

static int finish(pid_t pid, int messages_fd)
{
    AUTO_BUFFER struct buffer messages = {0};
    int status;

    while (waitpid(pid, &status, 0) < 0) {
        if (errno != EINTR)
            return fail_errno("cannot wait for %s", clang_name());
    }
    if (read_output(messages_fd, &messages))
        return -1;

    /* What BPF cannot do, such as a signed division, is followed by a dump of clang's own stack. */
    const char *dump = strstr(buffer_text(&messages), "PLEASE submit a bug report");
    if (dump)
        buffer_truncate(&messages, dump - messages.bytes);
    if (messages.size && messages.bytes[messages.size - 1] == '\n')
        buffer_truncate(&messages, messages.size - 1);

    AUTO_FREE char *lines = indent_lines(buffer_text(&messages));
    if (status == 0) {
        if (messages.size)
            log_detail("%s", lines);
        return 0;
    }
    if (WIFSIGNALED(status))
        return fail("%s ended with \"%s\"", clang_name(), strsignal(WTERMSIG(status)));
    if (!messages.size)
        return fail("%s failed with status %d", clang_name(), WEXITSTATUS(status));
    return fail("%s says:\n  %.4000s", clang_name(), lines);
}

/* The rule is in make's syntax: "\ ", "\#" and "$$" are escapes, and "\" continues the line. */
static void parse_rule(const char *rule, string_list *inputs)
{
    AUTO_BUFFER struct buffer name = {0};

    for (const char *at = rule + MIN(strlen(rule), strlen(RULE_TARGET ":")); *at; at++) {
        bool escaped = (*at == '\\' && (at[1] == ' ' || at[1] == '#')) || !strncmp(at, "$$", 2);

        if (escaped) {
            buffer_append(&name, ++at, 1);
        } else if (*at != ' ' && *at != '\n' && strncmp(at, "\\\n", 2) != 0) {
            buffer_append(&name, at, 1);
        } else if (name.size) {
            array_push(inputs, xstrdup(name.bytes));
            buffer_truncate(&name, 0);
        }
    }
}

static int run(const char *directory, char *const *argv, struct buffer *object, string_list *inputs)
{
    AUTO_CLOSE int object_fd = memfd_create("object", MFD_CLOEXEC);
    AUTO_CLOSE int messages_fd = memfd_create("messages", MFD_CLOEXEC);
    AUTO_CLOSE int rule_fd = memfd_create("dependencies", MFD_CLOEXEC);
    int outputs[] = {[OBJECT] = object_fd, [MESSAGES] = messages_fd, [DEPENDENCIES] = rule_fd};
    AUTO_BUFFER struct buffer rule = {0};
    pid_t pid;

    if (object_fd < 0 || messages_fd < 0 || rule_fd < 0)
        return fail_errno("cannot make files for the compiler's output");
    if (spawn(directory, argv, outputs, &pid) || finish(pid, messages_fd) ||
        read_output(object_fd, object) || read_output(rule_fd, &rule))
        return -1;
    parse_rule(buffer_text(&rule), inputs);
    return 0;
}

int clang_run(const char *directory, const string_list *arguments, struct buffer *object,
              string_list *inputs)
{
    AUTO_ARRAY string_list argv = {0};

    array_push(&argv, (char *)clang_name());
    array_each (argument, arguments)
        array_push(&argv, *argument);
    for (size_t i = 0; i < COUNT_OF(output_flags); i++)
        array_push(&argv, output_flags[i]);
    array_push(&argv, NULL);
    show_command(argv.items);
    return run(directory, argv.items, object, inputs);
}
