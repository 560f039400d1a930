/* What is being recorded: some tasks, or everything on some CPUs or in a cgroup. */
#pragma once

#include "base/memory.h"
#include "stream/tasks.h"

struct target {
    int workload;  /* the pid of the command, when that is what is recorded; else zero */
    int_list pids; /* -p */
    int_list tids; /* -t */
    int_list cpus; /* where samples are taken: -C, or all online CPUs */
    int_list online_cpus;
    char *cgroup_path; /* -G, as a directory; else NULL */
    int cgroup_fd;
    struct target_files *files; /* see probe/target_files.h */
    bool has_begun;             /* until then, the workload is a copy of hookperf */
    bool inherit;               /* whether new threads and children are followed */
    bool children; /* whether the descendants that `pids` already have are recorded too */
};

struct target_options {
    const char *cpus, *cgroup;
    int_list pids, tids;
    bool all_cpus;
    bool no_inherit;
    bool children, no_children;
};

/* Checks the options against the machine. `workload` is zero when there is no command. The target
 * must stay where it is. */
int target_init(struct target *target, const struct target_options *options, int workload,
                char **command);
/* Goes by `children` and `no_children` of the options, which may be known only later. */
int target_choose_children(struct target *target, const struct target_options *options);
void target_free(struct target *target);

static inline bool target_is_tasks(const struct target *target)
{
    return target->workload || target->pids.count || target->tids.count;
}

/* The workload or the first -p; else zero. */
int target_main_pid(const struct target *target);

/*
 * The threads to attach to now. The kernel hands events down to children born later, so only
 * what attaches after the start needs `with_descendants`.
 */
int_list target_threads(const struct target *target, bool with_descendants);
/* Whether there are new threads to hand events down to. It makes `threads` the present ones. */
bool target_has_grown(const struct target *target, bool with_descendants, int_list *threads);

/* The threads that it has now, whatever its kind. A command has none until it has begun. */
int_list target_running_threads(const struct target *target);

/* Says how many descendants -p takes in, and how many it may not. */
void target_tell_descendants(const struct target *target);

/* The processes that already exist and whose names and mappings are needed. */
int_list target_processes(const struct target *target);

/* What has been recorded, as in "3 processes". To be freed. */
char *target_describe(const struct target *target, const struct tasks *tasks);

/* Every task on every CPU. It borrows from `target`. */
static inline struct target target_everyone(const struct target *target)
{
    return (struct target){
        .cpus = target->online_cpus, .online_cpus = target->online_cpus, .files = target->files};
}
