#include <stdio.h>

#include "base/log.h"
#include "cli/checkup.h"
#include "cli/commands.h"
#include "cli/dry_run.h"
#include "cli/scripts.h"
#include "cli/self_test.h"

static const char usage[] =
    "Usage: hookperf doctor [options]\n\n"
    "Shows what this kernel and user can do, and tests the recovery from script faults.\n"
    "Scripts are loaded without a recording, and their `test` hooks are called.\n";

static const struct flag_group groups[] = {
    {"Scripts", script_flags, 0},
    {NULL, general_flags, 0},
    {0},
};

static int test_scripts(const struct script_options *options)
{
    struct dry_run run;

    dry_run_init(&run);

    const struct hp_shared *shared = &run.engine->shared;
    int status = scripts_load(run.engine, options) ? log_failure() : 0;

    if (status == 0 && options->scripts.count) {
        engine_fire(run.engine, HP_POINT_TEST, NULL);
        checkup_print("scripts", shared->faulted ? "FAILED" : "ok", "");
        status = shared->stop_status ?: shared->faulted ? EXIT_HOOK_FAULTED : 0;
    }
    dry_run_destroy(&run);
    return status;
}

static int examine(const struct script_options *options)
{
    scripts_set_log_level(options);
    if (options->help)
        return scripts_print_help(options, usage, groups);

    bool can_record = checkup_run();
    bool recovers = self_test_run();
    int status = test_scripts(options);

    return can_record && recovers ? status : EXIT_CANNOT_RUN;
}

int command_doctor(int argc, char **argv)
{
    struct script_options options = {0};
    int first_operand = flags_parse(groups, argc - 1, argv + 1, &options);

    if (first_operand >= 0 && argv[1 + first_operand])
        first_operand =
            fail("doctor takes no '%s'; name a script with -s", argv[1 + first_operand]);

    int status = first_operand < 0 ? log_failure() : examine(&options);
    script_options_free(&options);
    return status;
}
