/*
 * Where a path that is to be written leads. The path is walked one name at a time, and each link
 * is judged after it has been opened, so that another user cannot steer root's writes by planting
 * or swapping one.
 */
#pragma once

#include <sys/stat.h>

#include "base/ctypes.h"

struct destination {
    int directory;      /* an O_PATH descriptor */
    char *name;         /* within it */
    struct stat status; /* of what is there; zeroed if nothing is */
    bool is_behind_link;
    bool is_descriptor; /* a link of /proc, such as /dev/stdout leads to */
};

/*
 * A relative path starts from the directory `base`. Unless `follows`, a link at the end of the
 * path is itself the destination. Fails with the bare cause, which does not repeat the path.
 */
int destination_find(struct destination *destination, int base, const char *path, bool follows);
/* Opens what is there for writing, without waiting for a reader. It fails in the same way. */
int destination_open(const struct destination *destination);
void destination_free(struct destination *destination);
