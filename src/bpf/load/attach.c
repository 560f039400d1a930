#include "bpf/load/attach.h"

#include "base/files.h"
#include "base/text.h"
#include "bpf/diagnose.h"
#include "capture/hardware.h"
#include "capture/perf_event.h"
#include "capture/tracking.h"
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

    if (probe->spec.kind != PROBE_KERNEL)
        return keep_link(attachments, bpf_program__attach_uprobe_opts(program, -1, probe->where,
                                                                      site->offset, &user));

    struct bpf_link *link = bpf_program__attach_kprobe_opts(program, probe->where, &kernel);
    return link ? keep_link(attachments, link) : kernel_explain_refusal(probe->where);
}

static int attach_to_probe(struct attachments *attachments, const struct program *program,
                           const struct probe *probe)
{
    if (program_is_usdt(program))
        return keep_link(attachments, bpf_program__attach_usdt(program->bpf, -1, probe->where,
                                                               probe->spec.provider,
                                                               probe->spec.function, NULL));
    probe_tell_caveat(probe);
    array_each (site, &probe->sites) {
        if ((site->role & SITE_OWN) && attach_to_site(attachments, program->bpf, probe, site))
            return -1;
    }
    return 0;
}

int attach_to_samples(struct attachments *attachments, int program_fd, struct event_spec *event,
                      const struct target *target, bool late)
{
    if (tracking_base_attr(&event->attr, target))
        return -1;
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

/* The kernel hands out its BTF objects by number only. -1 if the module has none. */
static int open_module_btf(const char *module)
{
    for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
        char name[64] = "";
        struct bpf_btf_info info = {.name = (uintptr_t)name, .name_len = sizeof(name)};
        int fd = bpf_btf_get_fd_by_id(id);

        if (bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) == 0 && info.kernel_btf &&
            strcmp(name, module) == 0)
            return fd;
        close_indirect(&fd);
    }
    return -1;
}

/* `module_fd` is set if the function is in a module. */
static int find_function(const char *name, int *module_fd)
{
    struct kernel_types types = {0};
    int id = kernel_types_find_function(&types, name);

    if (id > 0 && types.module)
        *module_fd = open_module_btf(types.module_name);
    kernel_types_free(&types);
    return id;
}

/* Whether trampolines work depends on the kernel's build and policy, so only trying tells. */
static int try_trampoline(const char *target, enum bpf_attach_type type)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV},
                                              {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = type);
    AUTO_FREE char *name = program_kernel_name(target);

    if (!name)
        return -1;

    AUTO_CLOSE int module_fd = -1;
    int id = find_function(name, &module_fd);
    if (id <= 0)
        return fail("the kernel's BTF has no function '%s'", name);
    options.attach_btf_id = id;
    options.attach_btf_obj_fd = MAX(module_fd, 0);

    AUTO_CLOSE int program =
        bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", nothing, COUNT_OF(nothing), &options);
    AUTO_CLOSE int link = program < 0 ? -1 : bpf_raw_tracepoint_open(NULL, program);
    return link < 0 ? fail_errno("the kernel refuses %s", target) : 0;
}

static int try_event(struct event_spec *event)
{
    if (event->probe)
        return event_spec_realize(event);
    if (event->tracepoint)
        return 0;
    event->attr.size = sizeof(event->attr);
    event->attr.disabled = true;
    sampling_apply(&event->sampling, &event->attr);
    if (event->encodings.count)
        return hardware_try(event);
    return perf_event_try(&event->attr) ? 0 : perf_event_explain(event->name, &event->attr, 0);
}

int attach_trial(const char *target)
{
    event_specs events = {0};

    diagnose_begin();
    if (starts_with(target, "fentry:"))
        return try_trampoline(target, BPF_TRACE_FENTRY);
    if (starts_with(target, "fexit:"))
        return try_trampoline(target, BPF_TRACE_FEXIT);

    int result = event_specs_resolve(&(struct event_request){.spec = target}, NULL, &events);
    array_each (event, &events)
        result = result ?: try_event(event);
    event_specs_free(&events);
    return result;
}
