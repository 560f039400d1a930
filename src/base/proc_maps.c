#include "base/proc_maps.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define DELETED " (deleted)"

static char *next_word(char **rest)
{
    return strsep(rest, " ") ?: "";
}

/* Each line is: start-end, permissions, offset, device, inode, path. */
bool maps_next(char **text, struct maps_line *line)
{
    char *rest = strsep(text, "\n");

    if (!rest || !*rest)
        return false;

    char *range = next_word(&rest);
    const char *permissions = next_word(&rest);

    line->start = strtoull(range, &range, 16);
    line->end = strtoull(range + 1, NULL, 16);
    line->is_writable = strchr(permissions, 'w');
    line->is_executable = strchr(permissions, 'x');
    line->is_private = strchr(permissions, 'p');
    line->offset = strtoull(next_word(&rest), NULL, 16);
    line->device = next_word(&rest);
    line->inode = strtoull(next_word(&rest), NULL, 10);
    line->path = rest ? rest + strspn(rest, " ") : "";
    return true;
}

char *maps_path_on_disk(const char *path)
{
    return xstrndup(path, strlen(path) - (ends_with(path, DELETED) ? strlen(DELETED) : 0));
}

string_list maps_routes(int pid, uint64_t start, uint64_t end, const char *path)
{
    string_list routes = {0};

    array_push(&routes, xformat("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end));
    array_push(&routes, xformat("/proc/%d/root%s", pid, path));
    array_push(&routes, xformat("/proc/%d/exe", pid));
    return routes;
}
