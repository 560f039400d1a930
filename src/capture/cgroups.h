/* The running kernel's cgroups. An id is that of the unified hierarchy, as it is to BPF. */
#pragma once

#include "base/table.h"

/* That of the perf_event controller, for -G. NULL if none is mounted. The caller frees it. */
char *cgroups_perf_mount(void);

/* Fails if samples could not have the id of their cgroup here, or would have another. */
int cgroups_check_sampling(void);

/* Adds the paths of those that exist, by their ids. The table owns them. */
void cgroups_list(struct table *paths);
