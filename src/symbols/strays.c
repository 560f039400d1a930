#include "symbols/strays.h"

#include <fcntl.h>

#include "base/file_limit.h"
#include "base/files.h"
#include "base/proc_maps.h"

#define MOST_HELD 256

void strays_consider(struct strays *strays, int pid, const struct mapping *mapping)
{
    const struct dso *dso = mapping->dso;

    if (*dso->path != '/' || dso->anonymous || dso->kernel || strays->held == MOST_HELD ||
        table_get(&strays->by_dso, dso->index))
        return;

    AUTO_STRINGS string_list routes = maps_routes(pid, mapping->start, mapping->end, dso->path);
    int fd = -1;

    for (size_t i = 0; i < routes.count && fd < 0; i++)
        fd = file_limit_admit(open(routes.items[i], O_PATH | O_CLOEXEC));
    if (fd < 0) /* another process may yet lead to it */
        return;
    if (file_is_open_as(dso->path, fd))
        close_indirect(&fd);

    int *held = xzalloc(sizeof(*held));
    *held = fd;
    strays->held += *held >= 0;
    table_put(&strays->by_dso, dso->index, held);
}

char *strays_route(const struct strays *strays, const struct dso *dso)
{
    const int *held = table_get(&strays->by_dso, dso->index);

    return held && *held >= 0 ? xformat("/proc/self/fd/%d", *held) : NULL;
}

void strays_free(struct strays *strays)
{
    table_each (slot, &strays->by_dso)
        close_indirect(slot->value);
    table_free_values(&strays->by_dso);
}
