#include "bpf/load/attach.h"

#include "base/log.h"
#include "bpf/base/diagnose.h"
#include "capture/hardware.h"
#include "capture/tracking.h"
#include "events/names.h"
#include "probe/binary.h"
#include "probe/kernel.h"

static int keep_link(struct attachments *attachments, struct bpf_link *link)
{
    if (!link)
        return diagnose_attach_failure();
    array_push(&attachments->links, link);
    return 0;
}

static int attach_to_site(struct attachments *attachments, const struct bpf_program *program,
                          const struct probe *probe, const struct probe_site *site)
{
    bool at_return = site->uses_trampoline;
    LIBBPF_OPTS(bpf_kprobe_opts, kernel, .offset = site->offset, .retprobe = at_return);
    LIBBPF_OPTS(bpf_uprobe_opts, user, .ref_ctr_offset = site->semaphore, .retprobe = at_return);

    if (site->binary) {
        AUTO_FREE char *route = binary_route(site->binary);

        return keep_link(attachments,
                         bpf_program__attach_uprobe_opts(program, -1, route, site->offset, &user));
    }

    struct bpf_link *link = bpf_program__attach_kprobe_opts(program, probe->symbol, &kernel);
    return link ? keep_link(attachments, link) : kernel_explain_refusal(probe->symbol);
}

/* libbpf finds the notes of each file by itself. */
static int attach_to_notes(struct attachments *attachments, const struct bpf_program *program,
                           const struct probe *probe)
{
    array_each (site, &probe->sites) {
        AUTO_FREE char *route = binary_route(site->binary);

        if ((site == probe->sites.items || site->binary != site[-1].binary) &&
            keep_link(attachments,
                      bpf_program__attach_usdt(program, -1, route, probe->spec.provider,
                                               probe->spec.function, NULL)))
            return -1;
    }
    return 0;
}

static int attach_to_probe(struct attachments *attachments, const struct program *program,
                           const struct probe *probe)
{
    if (program_is_usdt(program))
        return attach_to_notes(attachments, program->bpf, probe);
    probe_tell_caveat(probe);
    array_each (site, &probe->sites) {
        if ((site->role & SITE_OWN) && attach_to_site(attachments, program->bpf, probe, site))
            return -1;
    }
    return 0;
}

void attach_to_new_files(struct attachments *attachments, const struct program *program,
                         struct target_files *files)
{
    array_each (event, &program->events) {
        struct probe *first = event->probe;
        struct probe_search search = {files, .is_for_everyone = true};
        struct probe *probe = first ? probe_resolve_anew(first->text, first->spec.name, first->use,
                                                         search, &first->files_seen)
                                    : NULL;

        if (!probe)
            continue;
        diagnose_begin();
        if (program_suits(program, probe) ? attach_to_probe(attachments, program, probe)
                                          : fail("its arguments are in other places there"))
            log_notice("%s is left out in %s: %s", event->name, probe->sites.items[0].binary->path,
                       failure_message());
        probe_free(probe);
    }
}

int attach_to_samples(struct attachments *attachments, int program_fd, struct event_spec *event,
                      const struct target *target, bool late)
{
    if (tracking_base_attr(&event->attr, target))
        return -1;
    /* A program is cheap enough to run each time, and what it counts should be a count. */
    if (event_counts_occurrences(&event->attr))
        sampling_inherit(&event->sampling, &(struct sampling){.period = 1});
    sampling_apply(&event->sampling, &event->attr);
    if (hardware_negotiate(event, target))
        return -1;
    array_push(&attachments->samplers, (struct sampler){
                                           .name = event->name,
                                           .attr = event->attr,
                                           .program_fd = program_fd,
                                       });

    struct sampler *sampler = &attachments->samplers.items[attachments->samplers.count - 1];
    sampler->attr.enable_on_exec = target->workload && !late;
    sampler_choose_cpus(sampler, target, &event->encodings);

    AUTO_ARRAY int_list threads = target_threads(target, late && target->inherit);
    int result = sampler_open(sampler, target, &threads);
    if (result == 0 && !sampler->attr.enable_on_exec)
        sampler_enable(sampler, true);
    return result;
}

static int attach_to_event(struct attachments *attachments, const struct program *program,
                           struct event_spec *event, const struct target *target, bool late)
{
    const struct tracepoint *tracepoint = event->tracepoint;

    if (event->probe)
        return attach_to_probe(attachments, program, event->probe);
    if (!tracepoint)
        return attach_to_samples(attachments, bpf_program__fd(program->bpf), event, target, late);
    return keep_link(attachments, bpf_program__attach_tracepoint(program->bpf, tracepoint->system,
                                                                 tracepoint->name));
}

int attach_program(struct attachments *attachments, const struct program *program,
                   const struct target *target, bool late)
{
    diagnose_begin();
    array_each (event, &program->events) {
        if (attach_to_event(attachments, program, event, target, late))
            return -1;
    }
    if (program->events.count)
        return 0;
    if (!program->target || bpf_program__type(program->bpf) != BPF_PROG_TYPE_RAW_TRACEPOINT)
        return keep_link(attachments, bpf_program__attach(program->bpf));

    AUTO_FREE char *name = program_kernel_name(program->target);
    return name ? keep_link(attachments, bpf_program__attach_raw_tracepoint(program->bpf, name))
                : -1;
}

void attachments_clear(struct attachments *attachments)
{
    array_each (link, &attachments->links)
        bpf_link__destroy(*link);
    array_each (sampler, &attachments->samplers)
        sampler_destroy(sampler);
    array_free(&attachments->links);
    array_free(&attachments->samplers);
}
