#include "cli/dry_run.h"

#include "bpf/session.h"

void dry_run_init(struct dry_run *run)
{
    *run = (struct dry_run){0};
    run->tasks = tasks_new(&run->dsos);
    run->engine = engine_new(&run->events, run->tasks);
    run->engine->shared.bpf = bpf_session_new(NULL);
}

void dry_run_destroy(struct dry_run *run)
{
    engine_close(run->engine);
    bpf_session_free(run->engine->shared.bpf);
    engine_free(run->engine);
    tasks_free(run->tasks);
    dso_set_free(&run->dsos);
}
