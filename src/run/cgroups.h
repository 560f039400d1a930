/* The cgroups of a run's samples. Its records tell their paths, and live also the file system. */
#pragma once

#include "base/table.h"
#include "run/surface.h"

struct run_cgroups {
    bool are_sampled;    /* only live */
    char *obstacle;      /* why they are not, though a script wants them; else NULL */
    bool has_told;       /* that a sample has none */
    struct table listed; /* paths by id, from the file system; empty for one that it lacks */
};

/* Before the events open. `must_sample` is for --all-cgroups. */
int run_cgroups_prepare(struct run_cgroups *cgroups, bool must_sample);
void run_cgroups_free(struct run_cgroups *cgroups);

/*
 * The kernel tells only of the cgroups that the target makes. This adds records for the others
 * that the samples are in, so that the file has their paths too.
 */
void run_cgroups_name(struct hp_run *run, const struct hp_sample *samples, int count);
void run_cgroups_name_one(struct hp_run *run, uint64_t id, uint64_t time);
