/*
 * Scripts that are run by name: those built into the program, and then those in $HOOKPERF_PATH, in
 * the user's data directory and among LuaRocks' modules. Each opens with its manual, as a comment.
 */
#pragma once

#include "base/embedded.h"
#include "base/memory.h"

#define FOLDER_SCRIPT "/init.lua" /* of a tool that is a folder */
#define TOOL_NAME_WIDTH 15

struct tool {
    const struct embedded_file *shipped; /* NULL for one that is installed */
    char *path;                          /* of that one; the caller frees it */
};

/* Whether an argument of -s is the name of a tool, known or not, rather than a path. */
bool tools_is_name(const char *text);
/* Fails with the names that there are. */
int tools_find(const char *name, struct tool *tool);

/* The shipped ones first. A name that an earlier tool hides is there once. */
string_list tools_names(void);
/* Both give a line for each tool, with the first line of its manual. */
void tools_print_list(void);
void tools_print_by_subject(void);
/* Prints the comment that a script opens with, and an empty line, if there is one. */
void tools_print_manual(const char *source);
