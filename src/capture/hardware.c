#include "capture/hardware.h"

#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "capture/perf_event.h"

#define HIGHEST_PRECISION 3

struct trial {
    const struct event_spec *spec;
    struct perf_event_attr attr;
    int tid, cpu;
};

static bool opens(const struct trial *trial)
{
    AUTO_CLOSE int fd = perf_event_open(&trial->attr, trial->tid, trial->cpu, -1, 0);

    return fd >= 0;
}

/* Apple's PMU insists on leaving guests out. AMD's IBS, which serves cycles:p, cannot. */
static bool settle_guests(struct trial *trial, bool is_core)
{
    if (trial->spec->chose_guests)
        return opens(trial);
    trial->attr.exclude_guest = is_core;
    if (opens(trial))
        return true;
    trial->attr.exclude_guest = !is_core;
    return opens(trial);
}

static bool settle_precision(struct trial *trial, bool is_core)
{
    if (trial->spec->highest_precision)
        trial->attr.precise_ip = HIGHEST_PRECISION;
    while (!settle_guests(trial, is_core)) {
        if (!trial->spec->highest_precision || trial->attr.precise_ip == 0)
            return false;
        trial->attr.precise_ip--;
    }
    return true;
}

static bool settle(struct trial *trial, struct encoding *encoding)
{
    struct perf_event_attr *attr = &trial->attr;

    *attr = trial->spec->attr;
    encoding_apply(&encoding->attr, attr);
    attr->precise_ip = trial->spec->attr.precise_ip;
    attr->exclude_guest = trial->spec->attr.exclude_guest;

    bool names_pmu = (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE) &&
                     attr->config >> PERF_PMU_TYPE_SHIFT;
    bool is_settled = settle_precision(trial, encoding->is_core);

    /* On arm64, older kernels take no PMU in the config. They go by the CPU. */
    if (!is_settled && names_pmu) {
        attr->config &= PERF_HW_EVENT_MASK;
        is_settled = settle_precision(trial, encoding->is_core);
    }
    encoding->attr = *attr;
    return is_settled;
}

/* Leaves it with the CPUs that it shares with the target. */
static void confine(struct encoding *encoding, const struct target *target)
{
    int_list shared = {0};

    array_each (cpu, &target->cpus) {
        if (!encoding->cpus.count || int_list_has(&encoding->cpus, *cpu))
            array_push(&shared, *cpu);
    }
    array_free(&encoding->cpus);
    encoding->cpus = shared;
}

int hardware_negotiate(struct event_spec *spec, const struct target *target)
{
    /* Some PMUs sample only whole CPUs. */
    struct trial trial = {.spec = spec, .tid = target_is_tasks(target) ? 0 : -1};
    encodings *list = &spec->encodings;
    size_t kept = 0, cpus = 0;

    if (!list->count)
        return 0;
    fail("%s does not count on the chosen CPUs; widen -C", spec->name);
    array_each (encoding, list) {
        confine(encoding, target);
        if (!encoding->cpus.count)
            continue;
        trial.cpu = encoding->cpus.items[0];
        if (settle(&trial, encoding)) {
            cpus += encoding->cpus.count;
            list->items[kept++] = *encoding;
        } else {
            perf_event_explain(spec->name, &trial.attr, trial.tid);
            array_free(&encoding->cpus);
        }
    }
    list->count = kept;
    if (!kept)
        return -1;
    if (spec->is_for_every_core && cpus < target->cpus.count)
        log_notice("%s is sampled on only %zu of %zu CPUs: the other kind of core lacks it",
                   spec->name, cpus, target->cpus.count);
    encoding_apply(&list->items[0].attr, &spec->attr);
    return 0;
}

int hardware_try(struct event_spec *spec)
{
    struct target self;
    int result = target_init(&self, &(struct target_options){0}, getpid(), NULL)
                     ?: hardware_negotiate(spec, &self);

    target_free(&self);
    return result;
}
