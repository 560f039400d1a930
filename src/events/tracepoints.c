#include "events/tracepoints.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/files.h"
#include "base/privileges.h"
#include "base/text.h"
#include "events/bpftrace.h"

#define USUAL_MOUNT_POINT "/sys/kernel/tracing"

static char *find_or_mount_tracefs(void)
{
    char *directory = mount_find("tracefs", NULL);

    if (!directory && mount("nodev", USUAL_MOUNT_POINT, "tracefs", 0, NULL) == 0)
        directory = xstrdup(USUAL_MOUNT_POINT);
    return directory;
}

static int explain_tracefs(const char *directory)
{
    if (lockdown_hides_kernel())
        return fail_lockdown("tracepoints and probes");
    if (!directory)
        return fail("tracepoints need tracefs, which is not mounted and which this user may not "
                    "mount; %s, or: sudo mount -t tracefs nodev " USUAL_MOUNT_POINT,
                    privileges_remedy(CAPABILITY(SYS_ADMIN)).text);
    return fail("tracepoints need %s, which cannot be read: %m; %s, or remount it with a gid= that "
                "you belong to and mode=750",
                directory, privileges_remedy(CAPABILITY(DAC_READ_SEARCH)).text);
}

const char *tracepoints_directory(void)
{
    static char *directory;

    directory = directory ?: find_or_mount_tracefs();

    /* Lockdown refuses only the opening. */
    AUTO_FREE char *probe = directory ? xformat("%s/events/header_page", directory) : NULL;
    AUTO_CLOSE int fd = probe ? open(probe, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        explain_tracefs(directory);
    return fd < 0 ? NULL : directory;
}

/* Matches are paths of the form DIRECTORY/events/SYSTEM/NAME/format. */
static int match_formats(const char *system, const char *name, glob_t *matches)
{
    const char *directory = tracepoints_directory();

    if (!directory)
        return -1;

    AUTO_FREE char *pattern = xformat("%s/events/%s/%s/format", directory, system, name);
    if (glob(pattern, 0, NULL, matches))
        *matches = (glob_t){0};
    return 0;
}

/* Cuts the path into its parts. */
static void split_path(char *path, const char **system, const char **name)
{
    *strrchr(path, '/') = '\0';

    char *slash = strrchr(path, '/');
    *slash = '\0';
    *name = slash + 1;
    *system = strrchr(path, '/') + 1;
}

int tracepoints_each(event_name_visitor *visit, void *context)
{
    glob_t matches;

    if (match_formats("*", "*", &matches))
        return -1;
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *system;
        const char *name;

        split_path(matches.gl_pathv[i], &system, &name);

        AUTO_FREE char *full_name = xformat("%s:%s", system, name);
        visit(full_name, "tracepoint", context);
    }
    globfree(&matches);
    return 0;
}

static int fail_unknown(const char *system, const char *name)
{
    AUTO_FREE char *typed = xformat("%s:%s", system, name);
    struct suggestion suggestion = {.typed = typed};

    if (bpftrace_refuse_spelling(typed))
        return -1;
    tracepoints_each(event_name_suggest, &suggestion);
    return fail("unknown event '%s'%s; `hookperf list events` shows them all", typed,
                suggestion.hint);
}

static struct tracepoint *load(char *path)
{
    AUTO_BUFFER struct buffer format = {0};
    const char *system;
    const char *name;

    if (file_read(path, &format))
        return NULL;
    split_path(path, &system, &name);
    return tracepoint_parse(system, buffer_text(&format));
}

int tracepoints_find(const char *system, const char *name, tracepoint_list *found)
{
    glob_t matches;

    if (match_formats(system, name, &matches))
        return fail_within("event '%s:%s'", system, name);

    int result = matches.gl_pathc ? 0 : fail_unknown(system, name);
    for (size_t i = 0; i < matches.gl_pathc && result == 0; i++) {
        struct tracepoint *tracepoint = load(matches.gl_pathv[i]);

        if (tracepoint)
            array_push(found, tracepoint);
        else
            result = -1;
    }
    globfree(&matches);
    return result;
}

int tracepoints_find_named(const char *name, tracepoint_list *found)
{
    AUTO_FREE char *system = xstrndup(name, strcspn(name, ":"));

    return tracepoints_find(system, name + strlen(system) + 1, found);
}
