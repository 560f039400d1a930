/* The flags that the commands which make a run have in common. */
#pragma once

#include "cli/flags.h"
#include "run/run.h"

/* A command's own options begin with these, so the flags below need no offset. */
struct common_options {
    struct run_options run;
    bool quiet, verbose, help;
};

extern const struct flag script_flags[], console_flags[], listen_flags[], sink_flags[];
extern const struct flag general_flags[];
extern const struct flag_group record_flag_groups[], replay_flag_groups[];

/* Applies -q and -v. Fails if flags contradict each other. */
int common_options_apply(const struct common_options *options);
/* --help: the options of the chosen scripts if there are any, else the command's own. */
int common_options_print_help(const struct common_options *options, const char *usage,
                              const struct flag_group *groups);
void common_options_free(struct common_options *options);
