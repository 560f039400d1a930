/* From a name to a file on disk, as the loader or the shell would go. Results are to be freed. */
#pragma once

#include "base/ctypes.h"

/* These give a route (see root.h) or NULL. A library is named like "libc" or "libc.so.6". */
char *search_library_in(const char *root, const char *directories, const char *name);
char *search_library(const char *root, const char *name);
char *search_program(const char *root, const char *name);

bool name_is_of_library(const char *name);

/* Either of those. A name with a slash is a path. This one fails with a message. */
char *search_by_name(const char *root, const char *name);
