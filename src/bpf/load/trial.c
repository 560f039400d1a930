#include "bpf/load/trial.h"

#include "base/files.h"
#include "base/privileges.h"
#include "base/text.h"
#include "bpf/base/diagnose.h"
#include "bpf/load/program.h"
#include "capture/hardware.h"
#include "capture/perf_event.h"
#include "capture/sample_attr.h"
#include "probe/kernel.h"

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
    AUTO_KERNEL_TYPES struct kernel_types types = {0};
    struct kernel_entry function = kernel_types_find(&types, name, BTF_KINDS(FUNC));

    if (!function.type)
        return fail("the kernel's BTF has no function '%s'", name);
    if (function.module && !privileges_include(CAPABILITY(SYS_ADMIN)))
        return fail("no permission to attach to a module's function; %s",
                    privileges_remedy(CAPABILITY(SYS_ADMIN)).text);
    if (function.module)
        *module_fd = open_module_btf(function.module);
    return (int)function.id;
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
        return -1;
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

int trial_attach(const char *target, struct target_files *files)
{
    event_specs events = {0};

    diagnose_begin();
    if (starts_with(target, "fentry:"))
        return try_trampoline(target, BPF_TRACE_FENTRY);
    if (starts_with(target, "fexit:"))
        return try_trampoline(target, BPF_TRACE_FEXIT);

    struct event_request request = {.spec = target, .is_for_program = true};
    int result = event_specs_resolve(
        &request, &(struct probe_search){files, .is_for_everyone = true}, NULL, &events);
    array_each (event, &events)
        result = result ?: try_event(event);
    event_specs_free(&events);
    return result;
}
