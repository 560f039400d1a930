/* The flags that choose and configure scripts, shared by the commands that run them. */
#pragma once

#include "cli/flags.h"
#include "script/engine.h"

struct script_choice {
    const char *text; /* a path, or code */
    bool is_inline;
};

struct script_options {
    ARRAY(struct script_choice) scripts;
    ARRAY(const char *) settings;
    uint64_t timeout, memory; /* zero for the default */
    const char *symfs;
    bool quiet, verbose, help;
};

extern const struct flag script_flags[];
extern const struct flag general_flags[];

void script_options_free(struct script_options *options);

/* Applies -q and -v. */
void scripts_set_log_level(const struct script_options *options);

/* Runs each script's top level. */
int scripts_load(struct hp_engine *engine, const struct script_options *options);

/* --help: the options of the chosen scripts if there are any, else the command's own. */
int scripts_print_help(const struct script_options *options, const char *usage,
                       const struct flag_group *groups);
