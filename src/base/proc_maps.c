#include "base/proc_maps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

#define DELETED " (deleted)"

static bool has_no_memory(int task)
{
    AUTO_FREE char *program = xformat("/proc/%d/exe", task);
    char byte;

    return readlink(program, &byte, 1) < 0 && errno == ENOENT;
}

int maps_task(int pid)
{
    AUTO_STRINGS string_list threads =
        has_no_memory(pid) ? directory_list("/proc/%d/task", pid) : (string_list){0};

    array_each (name, &threads) {
        int tid = (int)strtol(*name, NULL, 10);

        if (!has_no_memory(tid))
            return tid;
    }
    return pid;
}

char *maps_read(int pid)
{
    return file_read_text("/proc/%d/maps", maps_task(pid));
}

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

    pid = maps_task(pid);
    array_push(&routes, xformat("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end));
    array_push(&routes, xformat("/proc/%d/root%s", pid, path));
    array_push(&routes, xformat("/proc/%d/exe", pid));
    return routes;
}
