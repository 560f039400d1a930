#include "bpf/base/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/utsname.h>

#include "base/files.h"
#include "base/system.h"

static bool can_load(const struct bpf_insn *code, size_t count)
{
    AUTO_CLOSE int program =
        bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", code, count, NULL);

    return program >= 0;
}

/* Older kernels refuse this to a sampling program, where for other kinds they would log a WARN. */
static bool can_allocate(void)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
    AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, 4, 4, 1, &options);
    const struct bpf_insn code[] = {
        {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, .imm = map},
        {0},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };

    return can_load(code, COUNT_OF(code));
}

static bool has_may_goto(void)
{
    enum {
        MAY_GOTO = BPF_JMP | 0xe0
    };
    const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0},
        {.code = MAY_GOTO, .off = 1},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };

    return can_load(code, COUNT_OF(code));
}

/* The mode can be changed in debugfs, so the command line only stands in for that. */
static bool preempts_kernel_code(const struct utsname *system)
{
    if (!strstr(system->version, "PREEMPT_DYNAMIC"))
        return strstr(system->version, "PREEMPT");

    AUTO_FREE char *modes = file_read_text("/sys/kernel/debug/sched/preempt");
    if (modes)
        return !strstr(modes, "(none)") && !strstr(modes, "(voluntary)");

    AUTO_FREE char *options = file_read_text("/proc/cmdline");
    return !options || (!strstr(options, "preempt=none") && !strstr(options, "preempt=voluntary"));
}

const struct bpf_features *bpf_features(void)
{
    static struct bpf_features features;
    static struct utsname system;

    if (*system.release)
        return &features;
    uname(&system);
    features.reads_task =
        libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_task_pt_regs, NULL) > 0;
    features.allocates = can_allocate();
    features.exchanges = features.allocates; /* which came later, on both architectures */
    features.has_loops = has_may_goto();
    features.mixes_calls = strcmp(system.machine, "aarch64") != 0 || system_is_at_least("6.0");
    /* The rest change nothing that a program could probe for. */
    features.counts_skips = system_is_at_least("6.7");
    features.preempts = preempts_kernel_code(&system);
    features.preempts_syscalls = features.preempts && system_is_at_least("6.19");
    return &features;
}
