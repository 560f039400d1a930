#pragma once

#include <limits.h>
#include <unistd.h>

/* Exits if the spec's directory goes first, or a workload that was left behind would never end. */
static inline void await_file(const char *path)
{
    char directory[PATH_MAX];

    while (access(path, F_OK)) {
        if (!getcwd(directory, sizeof(directory)))
            _exit(1);
        usleep(2000);
    }
}
