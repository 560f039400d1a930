/* The threads, their names and their mappings, as of the last record that was applied. */
#pragma once

#include "stream/mappings.h"
#include "stream/records.h"

/* Exited threads are remembered, so that a report can still name their addresses. */
#define EXITED_TASKS_KEPT 8192
/* Fewer are, if their processes have made more mappings than this, which take 32 MiB. */
#define EXITED_MAPPINGS_KEPT (1 << 19)

struct task {
    int pid, tid;
    int ppid; /* the parent of the process; -1 when unknown */
    char comm[COMM_SIZE];
    bool named;
    bool exited;
    size_t exit_weight; /* what it has added to `exited_mappings` */
    struct space *space;
};

struct tasks {
    struct table by_tid;
    struct table cgroups; /* their paths, by id */
    struct space *kernel;
    struct dso_set *dsos;
    struct task **exited;    /* a ring of EXITED_TASKS_KEPT */
    size_t exits, forgotten; /* how many have entered that ring, and left it */
    size_t exited_mappings;
};

struct tasks *tasks_new(struct dso_set *dsos);
void tasks_free(struct tasks *tasks);

/* Takes in a COMM, FORK, EXIT, MMAP, MMAP2, KSYMBOL or CGROUP record. Fails if it is malformed. */
int tasks_apply(struct tasks *tasks, const struct record *record);

/* The mapping that an MMAP or MMAP2 record describes. False if the record is malformed. */
bool tasks_mapping(const struct tasks *tasks, const struct record *record, struct mapping *mapping);

static inline const struct task *tasks_find(const struct tasks *tasks, int tid)
{
    return table_get(&tasks->by_tid, (uint32_t)tid);
}

/* NULL for an unknown cgroup. */
static inline const char *tasks_cgroup_path(const struct tasks *tasks, uint64_t id)
{
    return table_get(&tasks->cgroups, id);
}

/* NULL for an unknown process. */
const struct space *tasks_space(const struct tasks *tasks, int pid);
