#include "bpf/load/program.h"

#include <bpf/btf.h>

#include "base/text.h"
#include "bpf/load/sections.h"
#include "probe/kernel.h"

/* libbpf's callback takes no context. */
static const program_list *loading;

static int wrap(struct bpf_program *bpf, struct bpf_prog_load_opts *options, long cookie)
{
    (void)cookie;
    array_each (program, loading) {
        if (program->bpf == bpf && program->wrapper.main_length)
            return wrapper_apply(&program->wrapper, bpf, options);
    }
    return 0;
}

struct bpf_object *programs_open(const void *image, size_t size, const char *name,
                                 program_list *programs)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name);
    struct bpf_program *bpf;

    sections_claim(wrap);

    struct bpf_object *object = bpf_object__open_mem(image, size, &options);
    if (!object)
        return NULL;
    bpf_object__for_each_program (bpf, object)
        array_push(programs, (struct program){.bpf = bpf});
    return object;
}

int programs_load(struct bpf_object *object, const program_list *programs)
{
    /* No sooner: libbpf 1.1 then holds the kernel's BTF, and frees it only by loading. */
    array_each (program, programs) {
        if (program->btf_name && bpf_program__set_attach_target(program->bpf, 0, program->btf_name))
            return -1;
    }
    loading = programs;
    return bpf_object__load(object);
}

void programs_free(program_list *programs)
{
    array_each (program, programs) {
        free(program->target);
        free(program->btf_name);
        event_specs_free(&program->events);
    }
    array_free(programs);
}

void programs_mark_tail_call_target(program_list *programs, const char *name)
{
    array_each (program, programs) {
        if (program->is_tail_call_target || strcmp(bpf_program__name(program->bpf), name) != 0)
            continue;
        program->is_tail_call_target = true;
        program_choose(program, bpf_program__autoload(program->bpf), NULL);
    }
}

void program_choose(struct program *program, bool wanted, const char *target)
{
    bpf_program__set_autoload(program->bpf, wanted || program->is_tail_call_target);
    if (program->is_tail_call_target)
        bpf_program__set_autoattach(program->bpf,
                                    wanted && (target || section_names_event(program->bpf)));
    program->target = target ? xstrdup(target) : NULL;
}

bool program_is_wanted(const struct program *program)
{
    return bpf_program__autoload(program->bpf) && bpf_program__autoattach(program->bpf) &&
           !program->is_filter;
}

bool program_is_usdt(const struct program *program)
{
    const char *section = bpf_program__section_name(program->bpf);

    return strcmp(section, "usdt") == 0 || starts_with(section, "usdt/");
}

char *program_kernel_name(const char *target)
{
    static const char *const kinds[] = {"fentry:", "fexit:", "kprobe:", "kretprobe:"};
    const char *colon = strchr(target, ':');

    if (!colon || strpbrk(colon + 1, ":,/ *")) {
        fail("this kind of program takes one function or tracepoint, as in fentry:vfs_read or "
             "sched:sched_switch");
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (starts_with(target, kinds[i]))
            return kernel_symbol_for(colon + 1);
    }
    return xstrdup(colon + 1);
}

/* The verifier checks such a program against its target's types. */
static int retarget_by_btf(struct program *program)
{
    const char *name = program->btf_name = program_kernel_name(program->target);

    if (!name)
        return -1;

    enum bpf_attach_type kind = bpf_program__expected_attach_type(program->bpf);
    AUTO_FREE char *handler_type = xformat("btf_trace_%s", name);
    AUTO_KERNEL_TYPES struct kernel_types types = {0};

    if (kind == BPF_TRACE_RAW_TP ? kernel_types_find(&types, handler_type, BTF_KINDS(TYPEDEF)).type
                                 : kernel_types_find(&types, name, BTF_KINDS(FUNC)).type)
        return 0;
    if (kind == BPF_TRACE_RAW_TP)
        return fail("the kernel's BTF has no tracepoint '%s'; see `hookperf list events`", name);
    return kernel_check_symbol(name) ?: fail("the kernel's BTF lacks '%s'; use a kprobe", name);
}

static enum bpf_prog_type type_for(const struct event_spec *event)
{
    if (event->probe)
        return BPF_PROG_TYPE_KPROBE;
    return event->tracepoint ? BPF_PROG_TYPE_TRACEPOINT : BPF_PROG_TYPE_PERF_EVENT;
}

static const char *describe_type(enum bpf_prog_type type)
{
    if (type == BPF_PROG_TYPE_KPROBE)
        return "a probe";
    return type == BPF_PROG_TYPE_TRACEPOINT ? "a tracepoint" : "a sampling event";
}

static int match_types(const struct program *program)
{
    array_each (event, &program->events) {
        if (bpf_program__type(program->bpf) == BPF_PROG_TYPE_UNSPEC)
            bpf_program__set_type(program->bpf, type_for(event));

        enum bpf_prog_type type = bpf_program__type(program->bpf);
        if (type != type_for(event))
            return fail("the program is for %s, and %s is %s", describe_type(type), event->name,
                        describe_type(type_for(event)));
        if (event->probe && program_is_usdt(program) && event->probe->spec.kind != PROBE_USDT)
            return fail("the program is for a static probe, as in usdt:BINARY:PROVIDER:NAME");
    }
    return 0;
}

static bool fetches_alike(const struct wrapper *wrapper, const struct probe *probe)
{
    bool alike =
        probe->spec.arguments.count == wrapper->argument_count &&
        (!wrapper->argument_count || wrapper->in_user_space == (probe->spec.kind != PROBE_KERNEL));

    array_each (site, &probe->sites) {
        for (size_t i = 0; alike && i < wrapper->argument_count; i++)
            alike = fetch_equal(&wrapper->arguments[i], &site->fetches.items[i]);
    }
    return alike;
}

bool program_suits(const struct program *program, const struct probe *probe)
{
    return fetches_alike(&program->wrapper, probe);
}

static int plan_arguments(struct program *program)
{
    const struct probe *probe = program->events.items[0].probe;
    struct wrapper *wrapper = &program->wrapper;

    if (!probe)
        return 0;
    wrapper->arguments = probe->sites.items[0].fetches.items;
    wrapper->argument_count = probe->spec.arguments.count;
    wrapper->in_user_space = probe->spec.kind != PROBE_KERNEL;
    if (wrapper->argument_count > MOST_PROGRAM_ARGUMENTS)
        return fail("a program can be given %d arguments after ctx and err; pass a pointer, and "
                    "read the rest through it",
                    MOST_PROGRAM_ARGUMENTS);
    array_each (event, &program->events) {
        if (!fetches_alike(wrapper, event->probe))
            return fail("it runs in several places, which hold the arguments differently; use a "
                        "Lua filter hook, or a program for each place");
    }
    return 0;
}

static bool returns_long(const struct program *program, const struct btf *btf)
{
    int id = btf ? btf__find_by_name_kind(btf, bpf_program__name(program->bpf), BTF_KIND_FUNC) : -1;
    const struct btf_type *prototype =
        id > 0 ? btf__type_by_id(btf, btf__type_by_id(btf, id)->type) : NULL;

    return prototype && btf__resolve_size(btf, prototype->type) == sizeof(int64_t);
}

/* A sampling event is the recording's own, and so is the probe that libbpf makes for a program. */
static int plan_wrapper(struct program *program, bool can_wrap, const struct btf *btf,
                        const struct target_maps *filter_maps)
{
    enum bpf_prog_type type = bpf_program__type(program->bpf);
    struct wrapper *wrapper = &program->wrapper;
    size_t length = bpf_program__insn_cnt(program->bpf);

    if (program->is_filter) {
        wrapper->result = returns_long(program, btf) ? RESULT_LONG_KEEPS : RESULT_INT_KEEPS;
        wrapper->only_for = type == BPF_PROG_TYPE_PERF_EVENT ? NULL : filter_maps;
    } else if (type == BPF_PROG_TYPE_TRACEPOINT && length <= LONGEST_WRAPPED_PROGRAM) {
        wrapper->result = RESULT_ALWAYS_KEEPS;
    } else if (!wrapper->argument_count) {
        return 0;
    }
    if (!can_wrap)
        return fail("a program in this section cannot be given arguments; leave them out");
    if (length > LONGEST_WRAPPED_PROGRAM)
        return fail("it is longer than %d instructions; move some of it to a __noinline function",
                    LONGEST_WRAPPED_PROGRAM);
    wrapper->main_length = length;
    return 0;
}

static int find_events(struct program *program, struct target_files *files)
{
    struct event_request request = {.spec = program->target, .is_for_program = true};
    struct probe_search search = {files, .is_for_everyone = !program->is_filter};

    if (!*program->target)
        return fail("the section names no event; name one, as in "
                    "SEC(\"tracepoint/sched/sched_switch\") or SEC(\"func=vfs_read\")");
    if (event_specs_resolve(&request, &search, NULL, &program->events) || match_types(program))
        return -1;
    return plan_arguments(program);
}

int program_prepare(struct program *program, const struct btf *btf,
                    const struct target_maps *filter_maps, struct target_files *files)
{
    enum bpf_prog_type type = bpf_program__type(program->bpf);
    bool is_claimed = section_is_claimed(program->bpf);

    /* What it returns stands for its caller's result, which only in a filter is a verdict. */
    if (program->is_tail_call_target && !program_is_wanted(program))
        return filter_maps || !is_claimed ? 0 : plan_wrapper(program, true, btf, NULL);
    if (!program_is_wanted(program) ||
        (!program->target && !is_claimed && !section_is_user_probe(program->bpf)))
        return 0;
    if (section_is_user_probe(program->bpf) && section_adapt_user_probe(program->bpf))
        return -1;
    if (program->target && type == BPF_PROG_TYPE_TRACING)
        return retarget_by_btf(program);
    if (type == BPF_PROG_TYPE_RAW_TRACEPOINT)
        return 0;
    if (!is_claimed && type != BPF_PROG_TYPE_KPROBE)
        return fail("only programs for tracing take a target");

    program->is_filter = filter_maps && is_claimed;
    program->target = program->target ?: section_event(bpf_program__section_name(program->bpf));
    if (program->is_filter && type == BPF_PROG_TYPE_PERF_EVENT && !*program->target) {
        free(program->target);
        program->target = xstrdup("cpu-clock");
    }
    return find_events(program, files) ?: plan_wrapper(program, is_claimed, btf, filter_maps);
}

int program_keep_to_target(struct program *program, const struct target_maps *maps)
{
    size_t length = bpf_program__insn_cnt(program->bpf);

    /* A sampling event is opened on the target alone. */
    if (!program_is_wanted(program) || bpf_program__type(program->bpf) == BPF_PROG_TYPE_PERF_EVENT)
        return 0;
    if (!section_is_claimed(program->bpf) || length > LONGEST_WRAPPED_PROGRAM)
        return fail("target_only is for sections of tracepoints, kprobes and uprobes, with up "
                    "to %d instructions; have this program ask hp_is_target()",
                    LONGEST_WRAPPED_PROGRAM);
    program->wrapper.only_for = maps;
    program->wrapper.main_length = length;
    return 0;
}
