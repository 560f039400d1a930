#include "capture/preparation.h"

#include "base/log.h"
#include "capture/hardware.h"
#include "capture/perf_event.h"
#include "capture/tracking.h"

static void keep_to_user_space(struct event_spec *spec)
{
    static bool told;

    spec->attr.exclude_kernel = spec->attr.exclude_hv = true;
    if (!told)
        log_notice("sampling user space only: kernel.perf_event_paranoid keeps the kernel from "
                   "a user without CAP_PERFMON");
    told = true;
}

static void inherit_sampling(const struct spec_context *context,
                             const struct event_request *request, struct event_spec *spec)
{
    static const struct sampling every_event = {.period = 1};

    sampling_inherit(&spec->sampling, &request->sampling);
    if (request->from_script &&
        (spec->attr.type == PERF_TYPE_TRACEPOINT || spec->attr.type == PERF_TYPE_BREAKPOINT))
        sampling_inherit(&spec->sampling, &every_event);
    sampling_inherit(&spec->sampling, context->defaults);
}

static int complete_attr(const struct spec_context *context, const struct event_request *request,
                         struct event_spec *spec)
{
    if (request->filter && !spec->tracepoint)
        return fail("a filter is for tracepoints, and %s is none; use a Lua filter hook",
                    spec->name);
    if (tracking_base_attr(&spec->attr, context->target))
        return -1;
    sampling_apply(&spec->sampling, &spec->attr);
    if (context->has_cgroups)
        spec->attr.sample_type |= PERF_SAMPLE_CGROUP;

    /* A tracepoint or a probe is in one place, so either flag could only silence it. */
    if ((spec->sampling.all_user || spec->sampling.all_kernel) && !spec->tracepoint) {
        spec->attr.exclude_user = spec->sampling.all_kernel;
        spec->attr.exclude_kernel = spec->sampling.all_user;
        spec->attr.exclude_hv = spec->chose_privilege = true;
    }
    if (!spec->chose_privilege && !perf_event_support()->kernel_samples)
        keep_to_user_space(spec);
    sampling_confine_stacks(&spec->attr);
    return hardware_negotiate(spec, context->target);
}

int event_specs_prepare(const struct spec_context *context, const struct event_request *request,
                        event_specs *specs)
{
    if (event_specs_resolve(request, &(struct probe_search){.files = context->target->files},
                            context->loader, specs))
        return -1;
    if (request->programs && request->program_count != specs->count)
        return fail("the events of '%s' have changed meanwhile; try again", request->spec);
    array_each (spec, specs) {
        if (request->programs)
            spec->program_fd = request->programs[spec - specs->items];
        if (request->name) {
            free(spec->name);
            spec->name = xstrdup(request->name);
        }
        inherit_sampling(context, request, spec);
        if (event_spec_realize(spec) || complete_attr(context, request, spec))
            return -1;
    }
    return 0;
}
