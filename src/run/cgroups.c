#include "run/cgroups.h"

#include "base/log.h"
#include "base/own_code.h"
#include "capture/cgroups.h"
#include "run/state.h"
#include "stream/encode.h"

int run_cgroups_prepare(struct run_cgroups *cgroups, bool must_sample)
{
    /* Now, since some may be gone by the time that their paths are asked for. */
    cgroups_list(&cgroups->listed);
    cgroups->are_sampled = cgroups_check_sampling() == 0;
    if (cgroups->are_sampled)
        return 0;
    cgroups->obstacle = xstrdup(failure_message());
    return must_sample ? fail_within("--all-cgroups") : 0;
}

void run_cgroups_free(struct run_cgroups *cgroups)
{
    table_free_values(&cgroups->listed);
    free(cgroups->obstacle);
}

static const char *listed_path(struct run_cgroups *cgroups, uint64_t id)
{
    if (!table_get(&cgroups->listed, id))
        cgroups_list(&cgroups->listed);
    if (!table_get(&cgroups->listed, id))
        table_put(&cgroups->listed, id, xstrdup(""));

    const char *path = table_get(&cgroups->listed, id);
    return *path ? path : NULL;
}

void run_cgroups_name_one(struct hp_run *run, uint64_t id, uint64_t time)
{
    const char *path = tasks_cgroup_path(run->tasks, id) ? NULL : listed_path(&run->cgroups, id);

    if (!path)
        return;

    AUTO_BUFFER struct buffer record = {0};
    struct encoder encoder = {&record, run->events.list.items[0], {time, -1, -1, -1}};

    encode_cgroup(&encoder, id, path);
    if (record.size && tasks_apply(run->tasks, (const struct record *)record.bytes) == 0)
        sink_write(run->sink, record.bytes, record.size, 0);
}

void run_cgroups_name(struct hp_run *run, const struct hp_sample *samples, int count)
{
    for (int i = 0; i < count; i++) {
        uint64_t id = sample_cgroup(run->events.list.items[samples[i].event], &samples[i]);

        run_cgroups_name_one(run, id, samples->time);
    }
}

uint64_t hp_sample_cgroup(struct hp_run *run, const struct hp_sample *sample, bool is_asked_for)
{
    OWN_CODE;
    uint64_t id = sample_cgroup(run->events.list.items[sample->event], sample);

    if (!id && is_asked_for && !run->cgroups.has_told && !run->source->ops->is_simulated) {
        log_notice("s.cgroup is nil: %s",
                   run->cgroups.obstacle ?: "it was not recorded; record with --all-cgroups");
        run->cgroups.has_told = true;
    }
    return id;
}

const char *hp_cgroup_path(struct hp_run *run, uint64_t id)
{
    OWN_CODE;
    return tasks_cgroup_path(run->tasks, id)
               ?: run->info.has_kernel ? listed_path(&run->cgroups, id)
                                       : NULL;
}
