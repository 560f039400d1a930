#include "capture/cgroups.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>

#include "base/files.h"
#include "base/text.h"
#include "capture/perf_event.h"

/* The controller is on the unified hierarchy unless an old-style mount claims it. */
char *cgroups_perf_mount(void)
{
    return mount_find("cgroup", "perf_event") ?: mount_find("cgroup2", NULL);
}

/* Until some controller has been enabled, perf events take every task to be in the root. */
static bool is_perf_kept_to_root(const char *mount, const struct perf_event_attr *attr)
{
    AUTO_STRINGS string_list names = directory_list("%s", mount);

    array_each (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", mount, *name);
        AUTO_CLOSE int child = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (child >= 0) {
            AUTO_CLOSE int fd =
                perf_event_open(attr, child, sched_getcpu(), -1, PERF_FLAG_PID_CGROUP);

            return fd < 0 && errno == ENOENT;
        }
    }
    return false;
}

int cgroups_check_sampling(void)
{
    AUTO_FREE char *own = file_read_text("/proc/self/cgroup");
    AUTO_FREE char *mount = mount_find("cgroup2", NULL);
    struct perf_event_attr attr = perf_event_dummy();

    attr.sample_type = PERF_SAMPLE_CGROUP;
    if (!perf_event_try(&attr) && errno == EINVAL)
        return fail("the kernel lacks CONFIG_CGROUP_PERF; use a kernel hook");
    if (own && (strstr(own, ":perf_event") || strstr(own, ",perf_event")))
        return fail("the perf_event controller is on cgroup v1; use a kernel hook");
    if (mount && is_perf_kept_to_root(mount, &attr))
        return fail("perf events are not yet enabled in any cgroup; enable some controller: "
                    "echo +pids > %s/cgroup.subtree_control",
                    mount);
    return 0;
}

void cgroups_list(struct table *paths)
{
    AUTO_FREE char *mount = mount_find("cgroup2", NULL);
    AUTO_STRINGS string_list found = {0};

    if (mount)
        array_push(&found, xstrdup(""));
    /* The list grows while it is walked. A directory's inode number is its cgroup's id. */
    for (size_t i = 0; i < found.count; i++) {
        AUTO_FREE char *path = xformat("%s%s", mount, found.items[i]);
        DIR *directory = opendir(path);

        for (const struct dirent *entry; directory && (entry = readdir(directory));) {
            if (strcmp(entry->d_name, ".") == 0 && !table_get(paths, entry->d_ino))
                table_put(paths, entry->d_ino, xstrdup(i ? found.items[i] : "/"));
            else if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
                     strcmp(entry->d_name, "..") != 0)
                array_push(&found, xformat("%s/%s", found.items[i], entry->d_name));
        }
        if (directory)
            closedir(directory);
    }
}
