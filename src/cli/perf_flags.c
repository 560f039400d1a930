#include "cli/perf_flags.h"

#include <strings.h>

static int ignore(void *field, const char *text)
{
    (void)field;
    (void)text;
    return 0;
}

static int check_clock(void *field, const char *text)
{
    static const char *const names[] = {"mono", "monotonic", "CLOCK_MONOTONIC", "1"};

    (void)field;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(text, names[i]) == 0)
            return 0;
    }
    return fail("hookperf keeps all times by CLOCK_MONOTONIC, as BPF does; use mono, not '%s'",
                text);
}

#define ACCEPTED(letter, name, argument)        \
    {                                           \
        letter, name, argument, NULL, ignore, 0 \
    }
#define REFUSED(letter, name, hint)            \
    {                                          \
        letter, name, "[VALUE]", hint, NULL, 0 \
    }

#define USE_PERF "record with perf, and give its file to `hookperf replay`"
#define NOT_NEEDED "leave it out: a thread of its own always empties the rings"

/* clang-format off */
const struct flag perf_flags[] = {
    {'k', "clockid", "CLOCK", NULL, check_clock, 0},
    ACCEPTED('T', "timestamp", NULL),
    ACCEPTED('P', "period", NULL),
    ACCEPTED('R', "raw-samples", NULL),
    ACCEPTED(0, "sample-cpu", NULL),
    ACCEPTED(0, "sample-identifier", NULL),
    ACCEPTED('N', "no-buildid-cache", NULL),
    ACCEPTED('B', "no-buildid", NULL),
    ACCEPTED(0, "buildid-all", NULL),
    ACCEPTED(0, "buildid-mmap", NULL),
    ACCEPTED(0, "no-bpf-event", NULL),
    ACCEPTED(0, "proc-map-timeout", "MILLISECONDS"),

    REFUSED('b', "branch-any", USE_PERF),
    REFUSED('j', "branch-filter", USE_PERF),
    REFUSED('W', "weight", USE_PERF),
    REFUSED('I', "intr-regs", USE_PERF),
    REFUSED(0, "user-regs", USE_PERF),
    REFUSED(0, "phys-data", USE_PERF),
    REFUSED(0, "data-page-size", USE_PERF),
    REFUSED(0, "code-page-size", USE_PERF),
    REFUSED(0, "transaction", USE_PERF),
    REFUSED(0, "aux-sample", USE_PERF),
    REFUSED(0, "namespaces", USE_PERF),
    REFUSED(0, "kcore", USE_PERF),
    REFUSED(0, "running-time", USE_PERF),
    REFUSED(0, "stat", "`perf stat` counts events"),
    REFUSED('n', "no-samples", "-e dummy records only tasks and mappings"),
    REFUSED('u', "uid", "name the user's processes, as in -p $(pgrep -d, -u USER)"),
    REFUSED(0, "per-thread", "use -t, or --no-inherit"),
    REFUSED(0, "group", "put the events in braces, as in -e '{cycles,instructions}'"),
    REFUSED(0, "exclude-perf", "drop samples by s.comm in a filter hook"),
    REFUSED(0, "user-callchains", "--all-user samples only user space"),
    REFUSED(0, "kernel-callchains", "--all-kernel samples only the kernel"),
    REFUSED(0, "off-cpu", "use -s offcpu"),
    REFUSED('S', "snapshot", "use --keep-last, and send SIGUSR2"),
    REFUSED(0, "overwrite", "use --keep-last, and send SIGUSR2"),
    REFUSED(0, "tail-synthesize", "the snapshots of --keep-last stand alone"),
    REFUSED(0, "switch-output-event", "use --keep-last, and call hp.snapshot in a hook"),
    REFUSED(0, "timestamp-filename", "--switch-output adds the time to each file's name"),
    REFUSED(0, "max-size", "use --switch-output SIZE with --switch-max-files"),
    REFUSED(0, "control", "use --listen, and call hp.pause and hp.resume from `hookperf attach`"),
    REFUSED(0, "strict-freq", "leave it out: a notice tells when the frequency is lowered"),
    REFUSED(0, "vmlinux", "leave it out: the kernel's names come from /proc/kallsyms"),
    REFUSED(0, "clang-path", "name the compiler in $CLANG"),
    REFUSED(0, "clang-opt", "give cflags to hp.bpf.load"),
    REFUSED('r', "realtime", NOT_NEEDED),
    REFUSED(0, "aio", NOT_NEEDED),
    REFUSED(0, "threads", NOT_NEEDED),
    REFUSED(0, "affinity", NOT_NEEDED),
    REFUSED(0, "mmap-flush", NOT_NEEDED),
    REFUSED(0, "no-buffering", NOT_NEEDED),
    {0},
};
/* clang-format on */
