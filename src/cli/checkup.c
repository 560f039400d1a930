#include "cli/checkup.h"

#include <bpf/libbpf.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/privileges.h"
#include "bpf/base/diagnose.h"
#include "bpf/compile/clang.h"
#include "capture/perf_event.h"
#include "elf/kallsyms.h"
#include "events/names.h"
#include "events/tracepoints.h"
#include "probe/event.h"
#include "probe/instructions.h"

static int try_event(const char *name, int pid, int cpu)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };

    event_name_resolve(name, &attr);

    /* It stays disabled, so nothing is recorded. */
    AUTO_CLOSE int fd = perf_event_open(&attr, pid, cpu, -1, 0);
    return fd < 0 ? perf_event_explain(name, &attr, pid) : 0;
}

static int check_own_commands(void)
{
    return perf_event_support() ? try_event("cpu-clock", 0, -1) : -1;
}

static int check_kernel_samples(void)
{
    const struct kernel_support *support = perf_event_support();

    if (support && !support->kernel_samples)
        return fail(
            "only user space can be sampled; %s, or: sudo sysctl kernel.perf_event_paranoid=1",
            privileges_remedy(CAPABILITY(PERFMON)).text);
    return support ? 0 : -1;
}

static int check_kernel_symbols(void)
{
    AUTO_KALLSYMS struct kallsyms_reader symbols = kallsyms_open(RUNNING_KALLSYMS);

    if (!kallsyms_next(&symbols) || !symbols.address)
        return fail("%s", kallsyms_why_hidden());
    return 0;
}

static int check_whole_cpus(void)
{
    return try_event("cpu-clock", -1, MAX(sched_getcpu(), 0));
}

static int check_hardware(void)
{
    return try_event("cycles", 0, -1);
}

static int check_lost_counts(void)
{
    const struct kernel_support *support = perf_event_support();

    if (support && !support->lost_counts)
        return fail("losses at the very end of a recording go uncounted; Linux 6.0 counts them");
    return support ? 0 : -1;
}

static int check_tracepoints(void)
{
    AUTO_ARRAY tracepoint_list found = {0};

    if (!tracepoints_directory() || tracepoints_find("sched", "sched_process_exec", &found))
        return -1;

    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_TRACEPOINT,
        .config = found.items[0]->id,
        .sample_type = PERF_SAMPLE_RAW,
        .disabled = true,
    };

    tracepoint_free(found.items[0]);
    return perf_event_try(&attr) ? 0 : perf_event_explain("tracepoints", &attr, 0);
}

static int check_probes(const char *pmu, const char *option)
{
    AUTO_FREE char *type = file_read_text("/sys/bus/event_source/devices/%s/type", pmu);

    if (!type)
        return fail("this kernel was built without %s; use one that has it", option);
    return probe_events_check() ?: check_tracepoints();
}

static int check_kprobes(void)
{
    return check_probes("kprobe", "CONFIG_KPROBE_EVENTS");
}

static int check_uprobes(void)
{
    return check_probes("uprobe", "CONFIG_UPROBE_EVENTS");
}

static int check_bpf(void)
{
    libbpf_print_fn_t usual = libbpf_set_print(NULL);
    int result = diagnose_permission();

    libbpf_set_print(usual);
    return result;
}

static int check_kernel_hooks(void)
{
    return lockdown_hides_kernel() ? fail_lockdown("BPF that reads the kernel's memory")
                                   : check_bpf();
}

static int check_others_processes(void)
{
    uint64_t needed = CAPABILITY(PERFMON) | CAPABILITY(SYS_PTRACE);

    if (privileges_include(needed))
        return 0;
    return fail("their code cannot be recorded and named; %s", privileges_remedy(needed).text);
}

static int check_btf(void)
{
    if (!file_allows("/sys/kernel/btf/vmlinux", R_OK))
        return fail("/sys/kernel/btf/vmlinux is missing; use a kernel with CONFIG_DEBUG_INFO_BTF");
    return 0;
}

static int check_clang(void)
{
    const char *name = clang_name();

    if (file_is_on_path(name, strchr(name, '/') ? "" : getenv("PATH") ?: "", X_OK))
        return 0;
    return fail("%s is not found, so BPF must come as a .o; install clang, or set CLANG", name);
}

static const struct check {
    const char *subject;
    int (*run)(void);
} checks[] = {
    {"your own commands", check_own_commands},
    {"kernel samples", check_kernel_samples},
    {"kernel symbols", check_kernel_symbols},
    {"others' processes (-p)", check_others_processes},
    {"whole CPUs (-a)", check_whole_cpus},
    {"hardware counters", check_hardware},
    {"exact loss counts", check_lost_counts},
    {"tracepoints", check_tracepoints},
    {"kprobes", check_kprobes},
    {"uprobes", check_uprobes},
    {"disassembler", instructions_prepare},
    {"BPF programs", check_bpf},
    {"kernel hooks", check_kernel_hooks},
    {"kernel types (BTF)", check_btf},
    {"compiling BPF", check_clang},
};

void checkup_print(const char *subject, const char *verdict, const char *detail)
{
    printf("%-24s %-*s%s\n", subject, *detail ? 7 : 0, verdict, detail);
}

bool checkup_run(void)
{
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        bool able = checks[i].run() == 0;

        checkup_print(checks[i].subject, able ? "ok" : "no", able ? "" : failure_message());
    }
    return check_own_commands() == 0;
}
