#include "capture/target.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "capture/cgroups.h"
#include "capture/perf_event.h"
#include "capture/proc.h"
#include "probe/target_files.h"

static int choose_cpus(struct target *target, const char *wanted)
{
    AUTO_FREE char *online = file_read_text("/sys/devices/system/cpu/online");

    if (!online || parse_ranges(online, &target->online_cpus))
        return fail_within("cannot list the CPUs; is /sys mounted?");
    if (parse_ranges(wanted ?: online, &target->cpus))
        return fail_within("-C");
    array_each (cpu, &target->cpus) {
        if (!int_list_has(&target->online_cpus, *cpu))
            return fail("-C: CPU %d is not online; choose from %s", *cpu, online);
    }
    return 0;
}

static int open_cgroup(struct target *target, const char *name)
{
    AUTO_FREE char *mount = cgroups_perf_mount();

    if (!mount)
        return fail("-G: no cgroup file system is mounted; mount cgroup2 on /sys/fs/cgroup");
    target->cgroup_path = starts_with(name, mount) ? xstrdup(name) : xformat("%s/%s", mount, name);
    target->cgroup_fd = open(target->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (target->cgroup_fd < 0)
        return fail("-G: cannot open cgroup '%s': %m; name one directory below %s", name, mount);
    return 0;
}

static int add_tasks(int_list *list, const int_list *wanted, bool whole_processes)
{
    array_each (id, wanted) {
        struct proc_status status;

        if (proc_read_status(*id, &status))
            return fail("there is no %s %d; `ps -eLf` lists the running ones",
                        whole_processes ? "process" : "thread", *id);

        int chosen = whole_processes ? status.pid : *id;
        if (!int_list_has(list, chosen))
            array_push(list, chosen);
    }
    return 0;
}

static int_list list_running(const void *context);

int target_init(struct target *target, const struct target_options *options, int workload,
                char **command)
{
    bool names_tasks = options->pids.count || options->tids.count;

    /* As in perf, -t means those threads alone. */
    *target =
        (struct target){.cgroup_fd = -1, .inherit = !options->no_inherit && !options->tids.count};
    if (names_tasks && (options->all_cpus || options->cgroup))
        return fail("-p and -t record tasks, -a and -G record whole CPUs; choose one kind");
    /* Beside any other target, the command only decides how long the recording lasts. */
    if (!names_tasks && !options->all_cpus && !options->cpus && !options->cgroup)
        target->workload = workload;
    target->files = target_files_new((struct files_source){
        .command = target->workload ? command : NULL,
        .is_open_ended = !names_tasks && !options->cgroup,
        .list_processes = list_running,
        .context = target,
    });
    if (choose_cpus(target, options->cpus) || add_tasks(&target->pids, &options->pids, true) ||
        add_tasks(&target->tids, &options->tids, false))
        return -1;
    return options->cgroup ? open_cgroup(target, options->cgroup) : 0;
}

int target_choose_children(struct target *target, const struct target_options *options)
{
    if (options->children && options->no_children)
        return fail("--children and --no-children contradict each other; use one of them");
    if ((options->children || options->no_children) && !target->pids.count)
        return fail("--%schildren is about the processes of -p; name one",
                    options->children ? "" : "no-");
    target->children = target->pids.count && !options->no_children;
    return 0;
}

void target_free(struct target *target)
{
    if (target->cgroup_path)
        close_indirect(&target->cgroup_fd);
    free(target->cgroup_path);
    target_files_free(target->files);
    array_free(&target->pids);
    array_free(&target->tids);
    array_free(&target->cpus);
    array_free(&target->online_cpus);
}

int target_main_pid(const struct target *target)
{
    return target->pids.count ? target->pids.items[0] : target->workload;
}

/* A service may have a child that runs as another user. */
static bool is_forbidden(int pid)
{
    const struct perf_event_attr attr = perf_event_dummy();
    AUTO_CLOSE int fd = perf_event_open(&attr, pid, -1, -1, 0);

    return fd < 0 && (errno == EACCES || errno == EPERM);
}

static ino_t pipe_at(int pid, int fd)
{
    AUTO_FREE char *path = xformat("/proc/%d/fd/%d", pid, fd);
    struct stat status;

    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

/* hookperf, and the rest of its pipeline: watching that would make each line cause another. */
static int_list own_pipeline(const int_list *candidates)
{
    int_list pipeline = {0};

    array_push(&pipeline, getpid());
    for (size_t i = 0; i < pipeline.count; i++) {
        ino_t output = pipe_at(pipeline.items[i], STDOUT_FILENO);

        array_each (pid, candidates) {
            if (output && pipe_at(*pid, STDIN_FILENO) == output && !int_list_has(&pipeline, *pid))
                array_push(&pipeline, *pid);
        }
    }
    return pipeline;
}

/* Never adds hookperf, its command or its pipeline. Returns how many it has left out as forbidden.
 */
static size_t add_descendants(int_list *processes)
{
    size_t named = processes->count, found;
    AUTO_ARRAY int_list all = proc_list_processes();
    AUTO_ARRAY int_list parents = {0};
    AUTO_ARRAY int_list siblings = {0};

    array_each (pid, &all) {
        struct proc_status status;

        array_push(&parents, proc_read_status(*pid, &status) ? -1 : status.ppid);
        if (getpgid(*pid) == getpgrp())
            array_push(&siblings, *pid);
    }

    AUTO_ARRAY int_list own = own_pipeline(&siblings);
    /* The list grows while it is walked, which reaches every generation. */
    for (size_t known = 0; known < processes->count; known++) {
        for (size_t i = 0; i < parents.count; i++) {
            if (parents.items[i] == processes->items[known] && !int_list_has(&own, all.items[i]) &&
                !int_list_has(processes, all.items[i]))
                array_push(processes, all.items[i]);
        }
    }
    found = processes->count;
    processes->count = named;
    for (size_t i = named; i < found; i++) {
        if (!is_forbidden(processes->items[i]))
            processes->items[processes->count++] = processes->items[i];
    }
    return found - processes->count;
}

void target_tell_descendants(const struct target *target)
{
    AUTO_ARRAY int_list family = {0};

    if (!target->children)
        return;
    array_each (pid, &target->pids)
        array_push(&family, *pid);

    size_t forbidden = add_descendants(&family), added = family.count - target->pids.count;
    if (added)
        log_notice("-p takes in %zu descendant%s; --no-children leaves %s out", added,
                   added == 1 ? "" : "s", added == 1 ? "it" : "them");
    if (forbidden)
        log_notice("-p leaves out %zu descendant%s that this user may not record; run as root",
                   forbidden, forbidden == 1 ? "" : "s");
}

int_list target_threads(const struct target *target, bool with_descendants)
{
    AUTO_ARRAY int_list processes = {0};
    int_list threads = {0};

    if (target->workload)
        array_push(&processes, target->workload);
    array_each (pid, &target->pids)
        array_push(&processes, *pid);
    if (with_descendants || target->children)
        add_descendants(&processes);
    array_each (pid, &processes)
        proc_add_threads(*pid, &threads);
    array_each (tid, &target->tids) {
        if (!int_list_has(&threads, *tid))
            array_push(&threads, *tid);
    }
    return threads;
}

bool target_has_grown(const struct target *target, bool with_descendants, int_list *threads)
{
    if (!target->inherit || !target_is_tasks(target))
        return false;

    AUTO_ARRAY int_list before = *threads;
    size_t at = 0;

    *threads = target_threads(target, with_descendants);
    int_list_sort(&before);
    int_list_sort(threads);
    array_each (tid, threads) {
        while (at < before.count && before.items[at] < *tid)
            at++;
        if (at == before.count || before.items[at] != *tid)
            return true;
    }
    return false;
}

int_list target_processes(const struct target *target)
{
    int_list processes = {0};

    if (!target_is_tasks(target))
        return proc_list_processes();
    array_each (pid, &target->pids)
        array_push(&processes, *pid);
    if (target->children)
        add_descendants(&processes);
    array_each (tid, &target->tids) {
        struct proc_status status;

        if (proc_read_status(*tid, &status) == 0 && !int_list_has(&processes, status.pid))
            array_push(&processes, status.pid);
    }
    return processes;
}

static int_list list_running(const void *context)
{
    const struct target *target = context;
    int_list processes = {0};

    if (target->cgroup_path) {
        proc_add_cgroup(target->cgroup_path, &processes);
        return processes;
    }
    processes = target_processes(target);
    if (target->workload && target->has_begun)
        array_push(&processes, target->workload);
    if (target_is_tasks(target) && target->has_begun && target->inherit)
        add_descendants(&processes);
    return processes;
}

int_list target_running_threads(const struct target *target)
{
    int_list threads = {0};

    if (target->tids.count)
        return target_threads(target, false);

    AUTO_ARRAY int_list processes = list_running(target);
    array_each (pid, &processes)
        proc_add_threads(*pid, &threads);
    return threads;
}

char *target_describe(const struct target *target, const struct tasks *tasks)
{
    size_t count = 0;

    if (target->cgroup_path)
        return xformat("all processes of %s", target->cgroup_path);
    if (!target_is_tasks(target))
        return xformat("all processes%s",
                       target->cpus.count < target->online_cpus.count ? " on the CPUs of -C" : "");
    table_each (slot, &tasks->by_tid) {
        const struct task *task = slot->value;

        count += task->pid > 0 && task->tid == task->pid;
    }
    return xformat("%s%zu process%s", tasks->forgotten ? "at least " : "", count,
                   count == 1 ? "" : "es");
}
