/* The lines of /proc/PID/maps. */
#pragma once

#include "base/memory.h"

struct maps_line {
    uint64_t start, end, offset, inode;
    bool is_writable, is_executable, is_private;
    const char *device;
    char *path; /* empty for anonymous memory */
};

/* The task under which /proc shows a process's memory and root: a leader that has exited has none.
 */
int maps_task(int pid);
/* NULL, with errno set, if it cannot be read. */
char *maps_read(int pid);

/* Cuts the next line off `text`, which may be NULL. False at the end. The strings stay in it. */
bool maps_next(char **text, struct maps_line *line);

/* A copy of the path without the mark that the kernel gives a deleted file. */
char *maps_path_on_disk(const char *path);

/*
 * The paths that may lead to the file of a mapping while its process runs, with the surest first.
 * That one takes root, and the others may lead to another file.
 */
string_list maps_routes(int pid, uint64_t start, uint64_t end, const char *path);
