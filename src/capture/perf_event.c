#include "capture/perf_event.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file_limit.h"
#include "base/files.h"
#include "base/privileges.h"
#include "base/thread.h"
#include "stream/records.h"

int perf_event_open(const struct perf_event_attr *attr, int pid, int cpu, int group_fd,
                    unsigned long flags)
{
    /* The kernel may write to the attr. */
    struct perf_event_attr copy = *attr;

    return file_limit_admit(
        (int)syscall(SYS_perf_event_open, &copy, pid, cpu, group_fd, flags | PERF_FLAG_FD_CLOEXEC));
}

bool perf_event_try(const struct perf_event_attr *attr)
{
    AUTO_CLOSE int fd = perf_event_open(attr, 0, -1, -1, 0);

    return fd >= 0;
}

static void *open_first_event(void *unused)
{
    const struct perf_event_attr attr = perf_event_dummy();

    perf_event_try(&attr);
    return unused;
}

pthread_t perf_event_warm_up(void)
{
    pthread_t thread;

    return thread_start(&thread, "hookperf-warm", open_first_event, NULL) ? 0 : thread;
}

static bool can_defer(struct perf_event_attr attr)
{
    *attr_flags(&attr) |= ATTR_DEFER_OUTPUT;
    return perf_event_try(&attr);
}

const struct kernel_support *perf_event_support(void)
{
    static struct kernel_support support;
    static bool known;
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .read_format = PERF_FORMAT_LOST,
        .build_id = true,
    };

    if (known)
        return &support;
    while (!perf_event_try(&attr)) {
        if (errno == EINVAL && attr.read_format) {
            attr.read_format = 0;
        } else if (errno == EINVAL && attr.build_id) {
            attr.build_id = false;
        } else if ((errno == EACCES || errno == EPERM) && !attr.exclude_kernel) {
            attr.exclude_kernel = attr.exclude_hv = true;
        } else {
            perf_event_explain("any event", &attr, 0);
            return NULL;
        }
    }
    support = (struct kernel_support){
        .kernel_samples = !attr.exclude_kernel,
        .lost_counts = attr.read_format,
        .build_ids = attr.build_id,
        .deferred_stacks = can_defer(attr),
    };
    known = true;
    return &support;
}

static int explain_permission(const char *name, const struct perf_event_attr *attr, int tid)
{
    long paranoia = file_read_number("/proc/sys/kernel/perf_event_paranoid", 2);
    long tolerated = 2;
    const char *scope = "";

    if (tid < 0) {
        tolerated = 0;
        scope = " on whole CPUs";
    } else if (attr->type == PERF_TYPE_TRACEPOINT && attr->exclude_kernel) {
        tolerated = -1;
    } else if (!attr->exclude_kernel) {
        tolerated = 1;
        scope = " in the kernel";
    }

    /* The levels above 2 come from a patch in Debian and Ubuntu that is older than CAP_PERFMON. */
    bool is_shut_out = paranoia > 2 && privileges_include(CAPABILITY(PERFMON));
    uint64_t needed = is_shut_out ? CAPABILITY(SYS_ADMIN) : CAPABILITY(PERFMON);
    struct remedy remedy = privileges_remedy(needed);

    if (paranoia > tolerated && !privileges_include(needed))
        return fail("no permission to record %s%s: kernel.perf_event_paranoid is %ld; "
                    "%s%s, or: sudo sysctl kernel.perf_event_paranoid=%ld",
                    name, scope, paranoia, remedy.text, tid < 0 ? ", name a command to record" : "",
                    is_shut_out ? 2 : tolerated);
    if (tid > 0 && !privileges_include(needed))
        return fail("no permission to record task %d; run as its owner, or %s", tid, remedy.text);
    return fail("the kernel refuses to record %s%s: %m; %s", name, scope, remedy.text);
}

static int explain_watchpoint(const char *name)
{
    if (errno == ENOSPC)
        return fail("no debug register is left for %s; a processor has about four, so watch less",
                    name);
    return fail("the processor cannot watch %s: %m; the length must be 1, 2, 4 or 8 and divide the "
                "address, and x86-64 watches reads only as rw",
                name);
}

int perf_event_explain(const char *name, const struct perf_event_attr *attr, int tid)
{
    bool hardware = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
                    attr->type == PERF_TYPE_RAW;

    switch (errno) {
    case EACCES:
    case EPERM:
        return explain_permission(name, attr, tid);
    case ENOSYS:
        return fail("this kernel has no perf events; it needs CONFIG_PERF_EVENTS");
    case EMFILE:
        return fail_errno("cannot open %s for each thread and CPU", name);
    case ESRCH:
        return fail("the tasks to record have ended");
    case EBUSY:
        return fail("cannot record %s: another profiler holds the counters; stop it first", name);
    default:
        if (attr->type == PERF_TYPE_BREAKPOINT)
            return explain_watchpoint(name);
        if (attr->precise_ip)
            return fail("%s is not supported with that precision: %m; use fewer 'p' modifiers",
                        name);
        if (hardware)
            return fail("%s is not supported on this machine, which may be a virtual one without "
                        "hardware counters; use cpu-clock",
                        name);
        return fail("the kernel cannot sample %s: %m; some events can only be counted, or only "
                    "with -a, or only without modifiers",
                    name);
    }
}
