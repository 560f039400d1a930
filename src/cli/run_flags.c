#include "cli/run_flags.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "perfdata/compress.h"

static int store_path(void *field, const char *text)
{
    array_push(&((struct run_options *)field)->scripts, (struct script_choice){text, false});
    return 0;
}

static int store_code(void *field, const char *text)
{
    array_push(&((struct run_options *)field)->scripts, (struct script_choice){text, true});
    return 0;
}

static int store_setting(void *field, const char *text)
{
    if (!starts_with(text, "--") && (!strchr(text, '=') || *text == '='))
        return fail("'%s' is not NAME=VALUE", text);
    array_push(&((struct run_options *)field)->settings, text);
    return 0;
}

static int store_output(void *field, const char *text)
{
    return store_text(field, output_names_stdout(text) ? "-" : text);
}

static int store_save(void *field, const char *text)
{
    struct sink_options *options = field;

    if (store_output(&options->output, text))
        return -1;
    options->saves_hooks = true;
    options->names |= !sink_is_stdout(options);
    return 0;
}

static int store_level(void *field, const char *text)
{
    uint64_t level = 1;

    if (text && (parse_unsigned(text, &level) || level < 1 || level > COMPRESSION_LEVEL_MOST))
        return fail("'%s' is not a level from 1 to %d", text, COMPRESSION_LEVEL_MOST);
    *(int *)field = (int)level;
    return 0;
}

static int store_extent(void *field, const char *text)
{
    return extent_parse(text, field);
}

static int store_rotation(void *field, const char *text)
{
    struct rotation *rotation = field;

    rotation->enabled = true;
    return !text || strcmp(text, "signal") == 0 ? 0 : extent_parse(text, &rotation->every);
}

#define FIELD(name) offsetof(struct common_options, name)

const struct flag script_flags[] = {
    {'s', "script", "PATH|NAME", "run a script, BPF object or tool; may be repeated", store_path,
     0},
    {0, "lua", "CODE", "run Lua code, with `hp` in scope", store_code, 0},
    {0, "set", "NAME=VALUE", "set an option of a script", store_setting, 0},
    {0, "json", NULL, "print results as JSON lines", store_true, FIELD(run.json)},
    {0, "prometheus", "FILE", "keep the named aggregations in a Prometheus text file", store_text,
     FIELD(run.prometheus)},
    {0, "tool", "NAME", NULL, store_text, FIELD(run.tool)},
    {0, "hook-timeout", "TIME", "how long one hook call may take (default: 1s)", store_time,
     FIELD(run.hook_timeout)},
    {0, "hook-memory", "SIZE", "the Lua heap of all scripts (default: 1G)", store_size,
     FIELD(run.hook_memory)},
    {0, "native", NULL, "show an interpreter's own frames too", store_true,
     FIELD(run.shows_native)},
    {0, "no-runtimes", NULL, "leave out the frames of Python, Java and other languages", store_true,
     FIELD(run.no_runtimes)},
    {0, "symfs", "DIRECTORY", "look for binaries below this directory", store_text,
     FIELD(run.symfs)},
    {0},
};

const struct flag console_flags[] = {
    {0, "repl", NULL, "a Lua prompt on the terminal", store_true, FIELD(run.repl)},
    {0},
};

const struct flag listen_flags[] = {
    {0, "listen", "SOCKET", "the same prompt for `hookperf attach`", store_text, FIELD(run.listen)},
    {0},
};

const struct flag sink_flags[] = {
    {'o', "output", "FILE", "where to write; - is stdout", store_output, FIELD(run.sink.output)},
    {0, "save", "FILE", "-o with --names, and all that kernel hooks read", store_save,
     FIELD(run.sink)},
    {0, "no-output", NULL, "write no file", store_true, FIELD(run.sink.no_output)},
    {'z', "compression-level", "[LEVEL]", "compress with zstd (default level: 1)", store_level,
     FIELD(run.sink.compression_level)},
    {0, "names", NULL, "store names and source lines, so the file reads anywhere", store_true,
     FIELD(run.sink.names)},
    {0, "keep-last", "TIME|SIZE", "hold a window in memory, for snapshots", store_extent,
     FIELD(run.sink.keep_last)},
    {0, "switch-output", "[TIME|SIZE]", "start a new file this often, and on SIGUSR2",
     store_rotation, FIELD(run.sink.rotation)},
    {0, "switch-max-files", "N", "keep only the last N of those files", store_count,
     FIELD(run.sink.rotation.most_files)},
    {0},
};

const struct flag general_flags[] = {
    {'q', "quiet", NULL, "say nothing but errors and faults", store_true, FIELD(quiet)},
    {'v', "verbose", NULL, "say what is being done", store_true, FIELD(verbose)},
    {'h', "help", NULL, "show this, or with -s the options of a script", store_true, FIELD(help)},
    {0},
};

static int check_sink(const struct sink_options *options)
{
    bool to_stdout = sink_is_stdout(options);
    bool keeps_window = extent_is_set(options->keep_last);

    if (options->output && options->no_output)
        return fail("-o and --no-output contradict each other; use one of them");
    if (options->rotation.most_files && !options->rotation.enabled)
        return fail("--switch-max-files limits the files of --switch-output; add that");
    if (options->rotation.enabled && (to_stdout || options->no_output || keeps_window))
        return fail("--switch-output needs a file; leave out -o -, --no-output and --keep-last");
    if (keeps_window && to_stdout)
        return fail("--keep-last writes only snapshots, which are files; leave out -o -");
    return 0;
}

int common_options_apply(const struct common_options *options)
{
    if (options->verbose || options->quiet)
        log_set_level(options->verbose ? LOG_DETAIL : LOG_ERROR);
    return check_sink(&options->run.sink);
}

int common_options_print_help(const struct common_options *options, const char *usage,
                              const struct flag_group *groups)
{
    if (options->run.scripts.count)
        return run_print_help(&options->run);
    fputs(usage, stdout);
    flags_print(groups);
    return 0;
}

void common_options_free(struct common_options *options)
{
    array_free(&options->run.scripts);
    array_free(&options->run.settings);
}
