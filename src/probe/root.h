/* Paths as a process with a root of its own sees them. A root is a directory, or "" for ours. */
#pragma once

#define OWN_ROOT ""

/* All results are to be freed. */

char *root_of_process(int pid);

/* What the kernel calls the file, without links, and even if it is deleted; else NULL. */
char *root_real_path(const char *root, const char *path);

/* A path by which hookperf reaches it, with links followed inside the root; else NULL. */
char *root_route(const char *root, const char *path);
