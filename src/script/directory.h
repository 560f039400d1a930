/*
 * A working directory for each script. A script that changes the process's directory, by any
 * module, keeps the new one for its own calls. Everything else goes on in the one from the start.
 */
#pragma once

#include "script/surface.h"

/* From here on, a change of directory sets `shared->has_moved`. NULL ends that. */
void directory_watch(struct hp_shared *shared);

/* Goes back to the directory from the start, and returns what to give hp_directory_enter(). */
int directory_leave(void);
