#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "script/tools.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"trace", command_tool, "ask the kernel a question, in one line of Lua"},
    {"record", command_record, "record perf events, running Lua hooks"},
    {"replay", command_replay, "run hooks over a perf.data, or print its samples"},
    {"test", command_test, "run the specs of your scripts, with busted"},
    {"attach", command_attach, "open a Lua prompt in a running recording"},
    {"doctor", command_doctor, "check what this kernel and user can do"},
    {"list", command_list, "show what can be recorded, run or hooked"},
};

/* What someone who comes from perf may type. */
static const struct {
    const char *name, *advice;
} perf_words[] = {
    {"report", "`hookperf top -i perf.data` or `hookperf flamegraph -i perf.data`"},
    {"script", "`hookperf replay`, which prints the samples or runs a script over them"},
    {"probe",
     "a probe as an event, with nothing to add first: `hookperf trace uprobe:libc:malloc`"},
    {"stat", "`hookperf trace EVENT 'count()' -- COMMAND`, or perf stat for hardware counters"},
    {"annotate", "`hookperf top --by line -i perf.data`"},
};

static const char usage[] =
    "Usage: hookperf TOOL [options] [-p PID | -i FILE | -- COMMAND]\n"
    "       hookperf ./SCRIPT.lua [options] [-p PID | -i FILE | -- COMMAND]\n"
    "       hookperf trace EVENT [CODE] [-p PID | -i FILE | -- COMMAND]\n"
    "       hookperf COMMAND [options]\n\n"
    "perf record with Lua inside. For example:\n\n"
    "    hookperf flamegraph -- make\n"
    "    hookperf trace syscalls:sys_enter_openat 'count(comm)' -- make\n";

static void print_usage(void)
{
    fputs(usage, stdout);
    tools_print_by_subject();
    puts("\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-*s %s\n", TOOL_NAME_WIDTH, commands[i].name, commands[i].summary);
    puts("\n`hookperf NAME --help` shows the options of a tool or a command.");
}

static bool is_tool(const char *name)
{
    struct tool tool = {0};
    bool is_found = *name != '-' && (!tools_is_name(name) || tools_find(name, &tool) == 0);

    free(tool.path);
    return is_found;
}

static int fail_unknown(const char *name)
{
    AUTO_STRINGS string_list tools = tools_names();
    struct suggestion suggestion = {.typed = name};

    for (size_t i = 0; i < COUNT_OF(perf_words); i++) {
        if (strcmp(name, perf_words[i].name) == 0)
            return fail("for `perf %s`, use %s", name, perf_words[i].advice);
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        suggestion_consider(&suggestion, commands[i].name);
    array_each (tool, &tools)
        suggestion_consider(&suggestion, *tool);
    if (file_allows(name, F_OK))
        return fail("unknown command '%s'; to run that file, give its path: ./%s", name, name);
    return fail("unknown command '%s'%s; see `hookperf --help`", name, suggestion.hint);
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
    clock_init();
    if (argc < 2) {
        fprintf(stderr, "%s\n`hookperf --help` lists the tools and the commands.\n", usage);
        return EXIT_CANNOT_RUN;
    }

    const char *name = argv[1];

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(argc, argv);
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage();
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        puts("hookperf " HOOKPERF_VERSION);
        return 0;
    }
    if (is_tool(name))
        return command_tool(argc, argv);
    fail_unknown(name);
    return log_failure();
}
