/*
 * A binary that has been deleted, or that only a container has, can be reached only through a
 * process that maps it. A stray is such a file, held open so that it has names after that has gone.
 */
#pragma once

#include "stream/mappings.h"

/* A zeroed one is empty. */
struct strays {
    struct table by_dso; /* its descriptor, or -1 for a file that is no stray; by its index */
    size_t held;
};

void strays_consider(struct strays *strays, int pid, const struct mapping *mapping);
/* A path that leads to it, to be freed; or NULL. */
char *strays_route(const struct strays *strays, const struct dso *dso);
void strays_free(struct strays *strays);
