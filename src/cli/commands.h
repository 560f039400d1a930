/* The subcommands. Each takes the whole command line and returns the exit status. */
#pragma once

/* For a tool, a script and `trace`. */
int command_tool(int argc, char **argv);
int command_record(int argc, char **argv);
int command_replay(int argc, char **argv);
int command_test(int argc, char **argv);
int command_attach(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_list(int argc, char **argv);
