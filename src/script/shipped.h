/* The shipped hooks, which are built into the program. Each opens with its manual, as a comment. */
#pragma once

#include "base/embedded.h"

/* Whether an argument of -s is the name of a hook, known or not, rather than a path. */
bool shipped_is_name(const char *text);
/* Fails with the names that there are. */
const struct embedded_file *shipped_find(const char *name);

void shipped_print_list(void);
/* Prints nothing for what is not a shipped hook. */
void shipped_print_manual(const char *name);
