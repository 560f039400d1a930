/* The subcommands. Each takes the whole command line and returns the exit status. */
#pragma once

#include "run/shared_flags.h"

/* For a tool, a script and `trace`. */
int command_tool(int argc, char **argv);
int command_record(int argc, char **argv);
int command_replay(int argc, char **argv);
int command_test(int argc, char **argv);
int command_attach(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_list(int argc, char **argv);

/* The two that a tool is short for. */
int record_with_flags(char **argv, struct shared_flags *shared);
int replay_with_flags(int argc, char **argv, struct shared_flags *shared);
/* When a recording needs the flag of that name. */
enum flag_need record_flag_need(const char *name);
