#include <stdio.h>

#include "base/log.h"
#include "cli/checkup.h"
#include "cli/commands.h"
#include "cli/run_flags.h"

static const char usage[] =
    "Usage: hookperf doctor [options]\n\n"
    "Shows what this kernel and user can do, and tests the recovery from script faults.\n"
    "Scripts are loaded without a recording, and their `test` hooks are called.\n";

static const struct flag_group groups[] = {
    {"Scripts", script_flags, 0},
    {NULL, general_flags, 0},
    {0},
};

static int test_scripts(const struct run_options *options)
{
    bool faulted;
    int status = run_tests(options, &faulted);

    if (status >= 0 && options->scripts.count)
        checkup_print("scripts", faulted ? "FAILED" : "ok", "");
    return status < 0 ? log_failure() : status;
}

static int examine(const struct common_options *options)
{
    common_options_apply(options);
    if (options->help)
        return common_options_print_help(options, usage, groups);

    bool can_record = checkup_run();
    bool recovers = self_test_run();
    int status = test_scripts(&options->run);

    return can_record && recovers ? status : EXIT_CANNOT_RUN;
}

int command_doctor(int argc, char **argv)
{
    struct common_options options = {0};
    int first_operand = flags_parse(groups, argc - 1, argv + 1, &options);

    if (first_operand >= 0 && argv[1 + first_operand])
        first_operand =
            fail("doctor takes no '%s'; name a script with -s", argv[1 + first_operand]);

    int status = first_operand < 0 ? log_failure() : examine(&options);
    common_options_free(&options);
    return status;
}
