/* The shipped hooks, which are built into the program. Each opens with its manual, as a comment. */
#pragma once

#include "script/engine.h"

/* Whether an argument of -s is the name of a hook, known or not, rather than a path. */
bool shelf_is_name(const char *text);
int shelf_load(struct hp_engine *engine, const char *name);

void shelf_print_list(void);
/* Prints nothing for what is not a shipped hook. */
void shelf_print_manual(const char *name);
