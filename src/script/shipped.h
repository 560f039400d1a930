/* The shipped hooks, which are built into the program. Each opens with its manual, as a comment. */
#pragma once

#include "script/engine.h"

/* Whether an argument of -s is the name of a hook, known or not, rather than a path. */
bool shipped_is_name(const char *text);
int shipped_load(struct hp_engine *engine, const char *name);

void shipped_print_list(void);
/* Prints nothing for what is not a shipped hook. */
void shipped_print_manual(const char *name);
