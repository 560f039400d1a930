#include "run/riding.h"

#include "base/log.h"
#include "base/privileges.h"
#include "bpf/session.h"
#include "capture/filter_rules.h"
#include "run/state.h"

/* The start and the end of any process may have one or two. */
#define TELLING_PARTIAL_STACKS 3

static bool start(struct riding *riding, enum hp_rider_kind kind)
{
    if (!riding->was_tried[kind]) {
        riding->was_tried[kind] = true;
        riding->has_started[kind] = engine_start_rider(riding->run->engine, kind) == 0;
        if (!riding->has_started[kind])
            log_detail("stacks are only copied: %s", failure_message());
    }
    return riding->has_started[kind];
}

static bool has_runtime_frame(struct chain chain)
{
    for (size_t i = 0; i < chain.length; i++) {
        if (chain_is_runtime_frame(chain.words[i]))
            return true;
    }
    return false;
}

/* The kernel could follow generated code no better, but it can copy more of a runtime's. */
static bool kernel_may_do_better(const struct space *space, struct chain user)
{
    uint64_t address = user.words[user.length - 1 - chain_end_of(user)];
    const struct mapping *last = space_find(space, address);

    if (chain_end_of(user) == CHAIN_TOO_DEEP && has_runtime_frame(user))
        return true;
    return last && last->dso && !last->dso->anonymous;
}

static void amend(void *context, const struct event *event, const struct hp_sample *sample,
                  struct buffer *chain)
{
    struct riding *riding = context;
    struct chain own = chain_user_part(chain_in(chain));
    struct chain ridden =
        chain_user_part(hook_stacks_of_sample(riding->stacks, sample->tid, event->rider));

    if (own.length <= chain_end_of(own))
        return;
    /* If a ride and a sample have both been lost, it is that of an earlier one. */
    if (ridden.length &&
        (ridden.words[0] == own.words[0] || chain_is_runtime_frame(ridden.words[0])) &&
        (chain_end_of(ridden) == CHAIN_WHOLE || ridden.length > own.length ||
         has_runtime_frame(ridden))) {
        buffer_truncate(chain, chain->size - own.length * sizeof(uint64_t));
        buffer_append(chain, ridden.words, ridden.length * sizeof(uint64_t));
    } else if (chain_end_of(own) != CHAIN_WHOLE) {
        riding->partial_stacks +=
            kernel_may_do_better(tasks_space(riding->run->tasks, sample->pid), own);
    }
}

void riding_prepare(struct riding *riding, struct samplers *samplers)
{
    struct hp_run *run = riding->run;

    if (!run->events.unwinds || !privileges_include(CAPABILITY(BPF) | CAPABILITY(PERFMON)) ||
        lockdown_hides_kernel())
        return;
    array_each (event, &run->events.list) {
        const struct sampler *sampler = samplers_at(samplers, (*event)->index);
        enum hp_rider_kind kind = rider_kind_for(sampler, *event);

        if (kind == HP_NO_RIDER || (sampler_is_frequent(sampler) && !start(riding, kind)))
            continue;

        int program = bpf_session_add_rider(run->info.bpf, kind, sampler);
        if (program >= 0)
            samplers_set_rider(samplers, (*event)->index, kind, program);
    }
    stacks_set_amender(run->naming->stacks, amend, riding);
}

void riding_start_if_needed(struct riding *riding)
{
    if (riding->partial_stacks >= TELLING_PARTIAL_STACKS)
        start(riding, HP_RIDER_ON_SAMPLES);
}
