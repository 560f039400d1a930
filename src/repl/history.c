#include "repl/history.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

#define LINES_KEPT 1000

/* Under sudo, HOME may be someone else's, and root must not leave files there. */
static bool make_own_directory(const char *path)
{
    bool is_own = false;

    for (size_t end = 1; end <= strlen(path); end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;

        AUTO_FREE char *part = xstrndup(path, end);
        struct stat status;

        is_own = stat(part, &status) == 0 ? status.st_uid == geteuid()
                                          : is_own && mkdir(part, 0700) == 0;
    }
    return is_own;
}

static char *history_path(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    AUTO_FREE char *directory = state && *state == '/'
                                    ? xformat("%s/hookperf", state)
                                    : xformat("%s/.local/state/hookperf", getenv("HOME") ?: "");

    return make_own_directory(directory) ? xformat("%s/history", directory) : NULL;
}

static void reload(struct line_history *kept)
{
    HistEvent event;

    if (kept->path) {
        history(kept->lines, &event, H_CLEAR);
        history(kept->lines, &event, H_LOAD, kept->path);
    }
}

void line_history_open(struct line_history *kept)
{
    HistEvent event;

    *kept = (struct line_history){history_init(), history_path()};
    history(kept->lines, &event, H_SETSIZE, LINES_KEPT);
    history(kept->lines, &event, H_SETUNIQUE, 1);
    reload(kept);
}

void line_history_add(struct line_history *kept, const char *line)
{
    HistEvent event;

    /* Read again first, so that two prompts do not overwrite each other's lines. */
    reload(kept);
    history(kept->lines, &event, H_ENTER, line);
    if (kept->path)
        history(kept->lines, &event, H_SAVE, kept->path);
}

void line_history_close(struct line_history *kept)
{
    history_end(kept->lines);
    free(kept->path);
}
