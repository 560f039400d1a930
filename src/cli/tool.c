/*
 * `hookperf NAME`, `hookperf PATH` and `hookperf trace`. Each is short for a `record` or a
 * `replay`, so this only writes that command line.
 */
#include <ctype.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run_flags.h"

#define TRACE_SCRIPT "require('hookperf.trace')()"

struct translation {
    const char *name;
    bool is_trace;
    const struct flag_group *groups;
    string_list words;
    bool saves;
    struct shared_flags shared;
};

static void add(struct translation *self, const char *word)
{
    array_push(&self->words, xstrdup(word));
}

/* A script cannot mean these, so an option of such a name is no clash. Only --set reaches it. */
static bool says_what_runs(const char *name)
{
    static const char *const names[] = {"help", "input", "script", "lua", "set"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

static bool is_value(const char *word)
{
    return word && (*word != '-' || !word[1] || isdigit((unsigned char)word[1]) || word[1] == '.');
}

static int add_save(struct translation *self, const char *path)
{
    if (!path || !*path || starts_with(path, "--"))
        return fail("--save needs the name of a file, as in --save perf.data");
    array_push(&self->words, xformat("--save=%s", path));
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
    if (!flag || strcmp(name, "output") == 0) {
        bool takes_next = !joined && is_value(at[1]);

        array_push(&self->words,
                   xformat("--set=%s%s%s", *at, takes_next ? "=" : "", takes_next ? at[1] : ""));
        return 1 + takes_next;
    }

    bool is_replay = self->groups == replay_flag_groups;
    enum flag_need need = is_replay || self->is_trace ? NEEDED_FOR_SCRIPTS : record_flag_need(name);
    /* As a script's option, it may have a value where hookperf's flag has none, or the reverse. */
    bool takes_next = !joined && at[1] &&
                      (need == NEEDED_FOR_SCRIPTS ? flags_take_next(flag, at[1]) : is_value(at[1]));
    /* Then hookperf's flag would take the word after it. */
    bool lacks_value = !joined && !takes_next && flags_take_next(flag, "");
    char *word = xformat("%s%s%s", *at, takes_next ? "=" : "", takes_next ? at[1] : "");

    array_push(&self->words, word);
    if (lacks_value && need == NEEDED_FOR_SCRIPTS)
        return fail("%s needs a value", word);
    if (!says_what_runs(name))
        array_push(&self->shared.list,
                   (struct shared_flag){word, flag->letter, need, .lacks_value = lacks_value});
    return 1 + takes_next;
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

static void add_tool(struct translation *self)
{
    add(self, self->is_trace ? "--lua" : "--script");
    add(self, self->is_trace ? TRACE_SCRIPT : self->name);
}

static int translate(struct translation *self, char **at)
{
    /* That one does its work in its top level, for which the runtimes of -s have to be there. */
    bool comes_last = strcmp(self->name, "threads") == 0;

    array_push(&self->words, xformat("--tool=%s", self->name));
    if (!comes_last)
        add_tool(self);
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
    if (comes_last)
        add_tool(self);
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
        status = is_replay ? replay_with_flags(argc, self.words.items, &self.shared)
                           : record_with_flags(self.words.items, &self.shared);
    string_list_free(&self.words);
    array_free(&self.shared.list);
    return status;
}
