#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"record", command_record, "record perf events, running Lua hooks"},
    {"replay", command_replay, "run hooks over a perf.data, or print its samples"},
    {"test", command_test, "run the specs of your scripts, with busted"},
    {"attach", command_attach, "open a Lua prompt in a running recording"},
    {"doctor", command_doctor, "check what this kernel and user can do"},
    {"list", command_list, "show what can be recorded, run or hooked"},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: hookperf COMMAND [options]\n\nperf record with Lua inside.\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`hookperf COMMAND --help` shows a command's options.\n", stream);
}

/* Otherwise the recording could be opened as descriptor 1, and scripts would print into it. */
static void occupy_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    }
}

int main(int argc, char **argv)
{
    occupy_standard_descriptors();
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_CANNOT_RUN;
    }

    const char *name = argv[1];
    struct suggestion suggestion = {.typed = name};

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(argc, argv);
        suggestion_consider(&suggestion, commands[i].name);
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        puts("hookperf " HOOKPERF_VERSION);
        return 0;
    }
    log_error("unknown command '%s'%s; see `hookperf --help`", name, suggestion.hint);
    return EXIT_CANNOT_RUN;
}
