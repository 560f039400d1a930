/*
 * Preloaded, it plays the PMU that $FAKE_PMU names. An event that this PMU would take is logged to
 * the file `opened`, if it is on another task, and is then opened as cpu-clock.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ATOM_TYPE 10

/* cpu_core has the raw type and CPU 0. cpu_atom has the others, less precision and no iTLB event.
 */
static int hybrid_error(const struct perf_event_attr *attr, long cpu)
{
    bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
    unsigned long pmu = is_generic ? attr->config >> PERF_PMU_TYPE_SHIFT : attr->type;

    if (pmu && pmu != (cpu ? ATOM_TYPE : PERF_TYPE_RAW))
        return ENOENT;
    if (cpu && attr->type == PERF_TYPE_HW_CACHE &&
        (attr->config & 0xff) == PERF_COUNT_HW_CACHE_ITLB)
        return ENOENT;
    return cpu && attr->precise_ip > 1 ? EOPNOTSUPP : 0;
}

static int error_for(const char *pmu, const struct perf_event_attr *attr, long cpu)
{
    if (strcmp(pmu, "amd") == 0)
        return attr->precise_ip > 2 || (attr->precise_ip && attr->exclude_guest) ? EINVAL : 0;
    if (strcmp(pmu, "apple") == 0)
        return attr->exclude_guest ? 0 : EOPNOTSUPP;
    if (strcmp(pmu, "big.LITTLE") == 0)
        return attr->config >> PERF_PMU_TYPE_SHIFT ? ENOENT : 0;
    return hybrid_error(attr, cpu);
}

static void log_event(const struct perf_event_attr *attr, long cpu)
{
    FILE *log = fopen("opened", "ae");

    if (!log)
        abort();
    fprintf(log, "cpu%ld %u:%llx p%d %s%s\n", cpu, attr->type, attr->config, attr->precise_ip,
            attr->exclude_guest ? "" : "G", attr->exclude_host ? "" : "H");
    fclose(log);
}

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    const char *pmu = getenv("FAKE_PMU");
    long rest[5];
    va_list arguments;

    va_start(arguments, number);
    struct perf_event_attr *attr = va_arg(arguments, void *);
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(arguments, long);
    va_end(arguments);

    if (pmu && number == SYS_perf_event_open && attr->type != PERF_TYPE_SOFTWARE) {
        errno = error_for(pmu, attr, (int)rest[1]);
        if (errno)
            return -1;
        if ((int)rest[0] != 0)
            log_event(attr, (int)rest[1]);
        attr->type = PERF_TYPE_SOFTWARE;
        attr->config = PERF_COUNT_SW_CPU_CLOCK;
    }
    return real(number, attr, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
