/*
 * `hookperf NAME`, `hookperf PATH` and `hookperf trace`. Each is short for a `record` or a
 * `replay`, so this only writes that command line.
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run_flags.h"
#include "script/surface.h"
#include "script/tools.h"

#define TRACE_SCRIPT "require('hookperf.trace')()"

struct translation {
    const char *name;
    bool is_trace;
    const struct flag_group *groups;
    string_list words;
    bool saves;
    char *own_flags; /* the script's --help, once it has been needed */
};

/* These say what is to run, and on what, so no script's option can take their place. */
static bool is_reserved(const char *name)
{
    static const char *const reserved[] = {"help", "input", "script", "lua", "set", "save"};

    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (strcmp(name, reserved[i]) == 0)
            return true;
    }
    return false;
}

static void add(struct translation *self, const char *word)
{
    array_push(&self->words, xstrdup(word));
}

/* Only its top level knows a script's options. A child runs that, unseen and with no kernel. */
static char *ask_for_flags(const char *name)
{
    AUTO_BUFFER struct buffer help = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return xstrdup("");

    pid_t child = fork();
    if (child == 0) {
        struct script_choice script = {name, false};

        dup2(ends[1], STDOUT_FILENO);
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        run_print_help(&(struct run_options){.scripts = {&script, 1, 1}, .tool = name});
        fflush(stdout);
        _exit(0);
    }
    close(ends[1]);
    buffer_printf(&help, "\n");
    fd_read_all(ends[0], &help);
    close(ends[0]);
    waitpid(child, NULL, 0);

    /* The paragraph after the script's options has the flags that every tool takes. */
    const char *start = strstr(buffer_text(&help), "\nOptions of ") ?: "";
    return xstrndup(start, (strstr(start, "\n\n") ?: start) - start);
}

/* A top level may have effects, so it is run twice only if the script has the word in quotes. */
static bool may_have_option(const char *tool, const char *name)
{
    AUTO_FREE char *option = xstrdup(name);
    struct stat status;
    /* A script from a pipe can be read only once. */
    bool is_pipe = !tools_is_name(tool) && stat(tool, &status) == 0 && !S_ISREG(status.st_mode);
    struct hp_script *script = is_pipe ? NULL : hp_script_read(tool, false);
    bool is_possible = script && !script->file;

    for (char *dash = option; (dash = strchr(dash, '-'));)
        *dash = '_';
    for (const char *quote = "\"'"; script && *quote; quote++) {
        AUTO_FREE char *quoted = xformat("%c%s%c", *quote, option, *quote);

        is_possible |= strstr(script->source, quoted) != NULL;
    }
    if (script)
        hp_script_free(script);
    return is_possible;
}

static bool script_takes(struct translation *self, const char *name)
{
    if (self->is_trace || is_reserved(name) || !may_have_option(self->name, name))
        return false;
    self->own_flags = self->own_flags ?: ask_for_flags(self->name);

    AUTO_FREE char *with_value = xformat("\n  --%s ", name);
    AUTO_FREE char *boolean = xformat("\n  --[no-]%s ", name + (starts_with(name, "no-") ? 3 : 0));
    return strstr(self->own_flags, with_value) || strstr(self->own_flags, boolean);
}

static bool is_value(const char *word)
{
    return word && (*word != '-' || !word[1] || isdigit((unsigned char)word[1]) || word[1] == '.');
}

static int add_save(struct translation *self, const char *path)
{
    if (!path || !*path || starts_with(path, "--"))
        return fail("--save needs the name of a file, as in --save perf.data");
    array_push(&self->words, xformat("--output=%s", path));
    if (!output_names_stdout(path))
        add(self, "--names");
    self->saves = true;
    return 0;
}

/* These three return how many words they have taken, or -1. */
static int take_long(struct translation *self, char **at)
{
    AUTO_FREE char *name = xstrndup(*at + 2, strcspn(*at + 2, "="));
    const char *joined = strchr(*at, '=');
    const struct flag *flag = flags_find(self->groups, 0, name);

    if (strcmp(name, "save") == 0)
        return add_save(self, joined ? joined + 1 : at[1]) ?: joined ? 1 : 2;
    if (!flag || strcmp(name, "output") == 0 || script_takes(self, name)) {
        bool takes_next = !joined && is_value(at[1]);

        array_push(&self->words,
                   xformat("--set=%s%s%s", *at, takes_next ? "=" : "", takes_next ? at[1] : ""));
        return 1 + takes_next;
    }
    add(self, *at);
    if (joined || !at[1] || !flags_take_next(flag, at[1]))
        return 1;
    add(self, at[1]);
    return 2;
}

static int take_letters(struct translation *self, char **at)
{
    const struct flag *flag = NULL;
    const char *letter = *at + 1;

    while (*letter && !(flag && flag->argument))
        flag = flags_find(self->groups, *letter++, NULL);

    bool takes_next = flag && !*letter && at[1] && flags_take_next(flag, at[1]);
    if (!flag || flag->letter != 'o') {
        add(self, *at);
        if (takes_next)
            add(self, at[1]);
        return 1 + takes_next;
    }
    if (!*letter && (!takes_next || starts_with(at[1], "--")))
        return fail("-o needs the name of a file");
    if (letter - *at > 2)
        array_push(&self->words, xstrndup(*at, letter - *at - 1));
    array_push(&self->words, xformat("--set=--output=%s", takes_next ? at[1] : letter));
    return 1 + takes_next;
}

static int take_operand(struct translation *self, char **at)
{
    if (!self->is_trace)
        return fail("'%s' is no flag; a command comes after --, as in `hookperf %s -- %s`. "
                    "--help lists the options",
                    *at, self->name, *at);
    array_push(&self->words, xformat("--set=--=%s", *at));
    return 1;
}

static bool reads_a_file(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++) {
        bool has_letter = **words == '-' && (*words)[1 + strspn(*words + 1, "qv")] == 'i';

        if (has_letter || strcmp(*words, "--input") == 0 || starts_with(*words, "--input="))
            return true;
    }
    return false;
}

static int translate(struct translation *self, char **at)
{
    array_push(&self->words, xformat("--tool=%s", self->name));
    add(self, self->is_trace ? "--lua" : "--script");
    add(self, self->is_trace ? TRACE_SCRIPT : self->name);
    while (*at && strcmp(*at, "--") != 0) {
        int taken = (starts_with(*at, "--")    ? take_long
                     : **at == '-' && (*at)[1] ? take_letters
                                               : take_operand)(self, at);

        if (taken < 0)
            return -1;
        at += taken;
    }
    if (*at && at[1] && self->groups == replay_flag_groups)
        return fail("-i reads a recording, so no command can run; leave out one of them");
    if (!self->saves)
        add(self, "--no-output");
    for (; *at; at++)
        add(self, *at);
    return 0;
}

int command_tool(int argc, char **argv)
{
    bool is_replay = reads_a_file(argv + 2);
    struct translation self = {
        .name = argv[1],
        .is_trace = strcmp(argv[1], "trace") == 0,
        .groups = is_replay ? replay_flag_groups : record_flag_groups,
    };

    add(&self, argv[0]);
    add(&self, argv[1]);

    int status = translate(&self, argv + 2) ? log_failure() : 0;
    argc = (int)self.words.count;
    array_push(&self.words, NULL);
    if (status == 0)
        status = (is_replay ? command_replay : command_record)(argc, self.words.items);
    string_list_free(&self.words);
    free(self.own_flags);
    return status;
}
