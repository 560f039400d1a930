/* An engine with no recording behind it: events are not opened, and BPF maps live in memory. */
#pragma once

#include "script/engine.h"

struct dry_run {
    struct event_set events;
    struct dso_set dsos;
    struct tasks *tasks;
    struct hp_engine *engine;
};

/* The run must not move afterwards. */
void dry_run_init(struct dry_run *run);
void dry_run_destroy(struct dry_run *run);
