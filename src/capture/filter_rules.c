#include "capture/filter_rules.h"

#include "base/log.h"
#include "base/text.h"

/* The kernel does what a relay cannot: rates, groups, its own filters, and weighted samples. */
bool filter_can_be_relayed(const struct event_spec *spec, const char *filter, bool is_in_group)
{
    return spec->program_fd && spec->tracepoint && !spec->probe && !spec->returns_verdict &&
           !spec->attr.freq && !filter && !is_in_group &&
           !starts_with(spec->tracepoint->name, "sched_stat_");
}

static bool hides_samples(const struct sampler *sampler)
{
    return sampler->program_fd && !sampler->is_relayed;
}

/* A tracepoint has one verdict for all its events, so a filter without a relay has to be alone. */
int filter_check_neighbours(const sampler_list *samplers)
{
    array_each (filtered, samplers) {
        if (!hides_samples(*filtered) || (*filtered)->attr.type != PERF_TYPE_TRACEPOINT)
            continue;
        array_each (other, samplers) {
            if (other != filtered && (*other)->users && !(*other)->is_relayed &&
                (*other)->attr.type == PERF_TYPE_TRACEPOINT &&
                (*other)->attr.config == (*filtered)->attr.config)
                return fail("the filter of %s would hide samples from another event on that "
                            "tracepoint, since it has a frequency, a group, --filter, weighted "
                            "samples or a tail call; use a `filter` hook, or two runs",
                            (*filtered)->name);
        }
    }
    return 0;
}

enum hp_rider_kind rider_kind_for(const struct sampler *sampler, const struct event *event)
{
    const struct tracepoint *tracepoint = event->tracepoint;

    if (sampler->call_graph != CALL_GRAPH_AUTO || !sampler->chooses_stack_size ||
        sampler->program_fd || sampler->leader || event->group_size)
        return HP_NO_RIDER;
    if (!tracepoint)
        return HP_RIDER_ON_SAMPLES;
    /* Elsewhere a rider would run at each hit, though few are sampled. */
    if (!sampler_is_frequent(sampler) || sampler->filter)
        return HP_NO_RIDER;
    /*
     * The sample of a return is changed afterwards. And if the kernel skips a program on a kprobe,
     * it drops the sample, and may not count that.
     */
    if (sampler->probe_event)
        return tracepoint->probe && !tracepoint->probe->function ? HP_RIDER_ON_PROBE : HP_NO_RIDER;
    /* These also give samples to the task that they are about, which a relay cannot. */
    return starts_with(tracepoint->name, "sched_stat_") ||
                   starts_with(tracepoint->name, "sched_wak")
               ? HP_NO_RIDER
               : HP_RIDER_ON_TRACEPOINT;
}
