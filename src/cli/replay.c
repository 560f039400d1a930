#include "base/log.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/run_flags.h"

struct replay_options {
    struct common_options common;
    struct file_options file;
    const char *unread_input; /* of an earlier -i */
};

/* As in perf, the last one counts. */
static int store_input(void *field, const char *text)
{
    struct replay_options *options = field;

    if (options->file.path && strcmp(options->file.path, text) != 0)
        options->unread_input = options->file.path;
    return store_text(&options->file.path, text);
}

static const struct flag input_flags[] = {
    {'i', "input", "FILE", "what to read (default: perf.data; - is stdin)", store_input, 0},
    {0, "header", NULL, "tell what the file holds", store_true,
     offsetof(struct replay_options, file.lists_contents)},
    {'p', "pid", "PIDS", "only these processes", narrowing_parse_pids,
     offsetof(struct replay_options, file.narrowing)},
    {0, "comm", "NAMES", "only the threads with these names or globs", narrowing_parse_comms,
     offsetof(struct replay_options, file.narrowing)},
    {0, "time", "START,STOP", "only this stretch, as in 2s,5s; either may be left out",
     narrowing_parse_times, offsetof(struct replay_options, file.narrowing)},
    {0},
};

const struct flag_group replay_flag_groups[] = {
    {"Input", input_flags, 0}, {"Scripts", script_flags, 0}, {NULL, console_flags, 0},
    {"Output", sink_flags, 0}, {NULL, general_flags, 0},     {0},
};

static const char usage[] = "Usage: hookperf replay [options] [FILE]\n\n"
                            "With no script and no -o, prints the samples.\n";

/* Flags may stand on both sides of the file. */
static int parse_words(struct replay_options *options, int count, char **words)
{
    int operand = flags_parse(replay_flag_groups, count, words, options);

    if (operand < 0 || !words[operand])
        return operand < 0 ? -1 : 0;

    char *path = words[operand];
    words[operand] = words[0];

    int extra = flags_parse(replay_flag_groups, count - operand, words + operand, options);
    words[operand] = path;
    if (extra < 0)
        return -1;
    if (words[operand + extra] || options->file.path)
        return fail("replay reads one file, and was given both %s and %s", path,
                    words[operand + extra] ?: options->file.path);
    return store_text(&options->file.path, path);
}

static int parse(struct replay_options *options, int argc, char **argv)
{
    const struct run_options *run = &options->common.run;

    if (parse_words(options, argc - 1, argv + 1))
        return -1;
    if (!options->file.path)
        options->file.path = DEFAULT_OUTPUT;
    if (run->sink.rotation.enabled && !run->sink.output)
        return fail("--switch-output needs a name for its files; add -o");
    if (run->sink.names && !run->sink.output)
        return fail("--names stores names in a copy of the file; add -o");
    if (run->repl && strcmp(options->file.path, "-") == 0)
        return fail("--repl and -i - both want stdin; read the recording from a file");
    return common_options_apply(&options->common);
}

static int replay(struct replay_options *options)
{
    const struct run_options *run = &options->common.run;
    bool has_purpose = run->scripts.count || run->sink.output || run->sink.no_output || run->repl;

    if (options->common.help)
        return common_options_print_help(&options->common, usage, replay_flag_groups);
    if (options->unread_input)
        log_notice("replay reads one file, so it reads %s and not %s", options->file.path,
                   options->unread_input);
    if (!options->common.quiet)
        progress_start();
    options->file.lists_samples = !has_purpose && !options->file.lists_contents;
    return run_to_end(run, file_source_new(&options->file));
}

int replay_with_flags(int argc, char **argv, struct shared_flags *shared)
{
    struct replay_options options = {.common.run.shared_flags = shared};
    int status = parse(&options, argc, argv) ? log_failure() : replay(&options);

    common_options_free(&options.common);
    narrowing_free(&options.file.narrowing);
    return status;
}

int command_replay(int argc, char **argv)
{
    return replay_with_flags(argc, argv, NULL);
}
