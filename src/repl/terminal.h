/* The prompt on a terminal: editing, history, completion, and output that goes above the line. */
#pragma once

#include "repl/link.h"

/* Returns when the user leaves or the server hangs up, with the terminal as it was. */
void terminal_converse(struct link *link);
