#include "base/log.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/run_flags.h"

struct replay_options {
    struct common_options common;
    const char *input;
};

static const struct flag input_flags[] = {
    {'i', "input", "FILE", "what to read (default: perf.data; - is stdin)", store_text,
     offsetof(struct replay_options, input)},
    {0},
};

static const struct flag_group groups[] = {
    {"Input", input_flags, 0}, {"Scripts", script_flags, 0}, {NULL, console_flags, 0},
    {"Output", sink_flags, 0}, {NULL, general_flags, 0},     {0},
};

static const char usage[] = "Usage: hookperf replay [options]\n\n"
                            "With no script and no -o, prints the samples.\n";

static int parse(struct replay_options *options, int argc, char **argv)
{
    const struct run_options *run = &options->common.run;
    int first_operand = flags_parse(groups, argc - 1, argv + 1, options);

    if (first_operand < 0)
        return -1;
    if (argv[1 + first_operand])
        return fail("replay takes no operand; to read a file, write -i %s",
                    argv[1 + first_operand]);
    if (run->sink.rotation.enabled && !run->sink.output)
        return fail("--switch-output needs a name for its files; add -o");
    if (run->repl && strcmp(options->input, "-") == 0)
        return fail("--repl and -i - both want stdin; read the recording from a file");
    return common_options_apply(&options->common);
}

static int replay(const struct replay_options *options)
{
    const struct run_options *run = &options->common.run;
    bool has_purpose = run->scripts.count || run->sink.output || run->sink.no_output || run->repl;

    if (options->common.help)
        return common_options_print_help(&options->common, usage, groups);
    if (!options->common.quiet)
        progress_start();
    return run_to_end(run, file_source_new(options->input, !has_purpose));
}

int command_replay(int argc, char **argv)
{
    struct replay_options options = {.input = DEFAULT_OUTPUT};
    int status = parse(&options, argc, argv) ? log_failure() : replay(&options);

    common_options_free(&options.common);
    return status;
}
