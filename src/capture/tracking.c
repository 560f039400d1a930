#include "capture/tracking.h"

#include <errno.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/privileges.h"
#include "base/text.h"
#include "capture/perf_event.h"
#include "capture/sample_attr.h"

/* What the kernel grants any user for each CPU, and plenty for sampling by frequency. */
#define MODEST_RING (512 << 10)
/* A tracepoint can write 200 MB/s, and the capture thread may wait milliseconds for a CPU. */
#define FLOOD_RING (8 << 20)
#define ALL_FLOOD_RINGS (128 << 20)
/* Small enough that the records are still in the cache when they are copied. */
#define LARGEST_WATERMARK (256 << 10)

int tracking_base_attr(struct perf_event_attr *attr, const struct target *target)
{
    const struct kernel_support *support = perf_event_support();

    if (!support)
        return -1;
    attr->size = PERF_ATTR_SIZE_VER7; /* perf 6.1 refuses a file with a longer one */
    attr->disabled = true;
    attr->inherit = target->inherit && target_is_tasks(target);
    attr->sample_id_all = true;
    attr->use_clockid = true;
    attr->clockid = CLOCK_MONOTONIC;
    attr->read_format = PERF_FORMAT_ID | (support->lost_counts ? PERF_FORMAT_LOST : 0);
    return 0;
}

static void ask_for_tracking(struct perf_event_attr *attr, bool switches, bool data_mappings)
{
    attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = attr->ksymbol = true;
    attr->build_id = perf_event_support()->build_ids;
    attr->context_switch = switches;
    attr->mmap_data = data_mappings;
}

void tracking_describe(const struct tracking *tracking, struct perf_event_attr *attr)
{
    ask_for_tracking(attr, tracking->sampler.attr.context_switch, tracking->sampler.attr.mmap_data);
    attr->cgroup = tracking->sampler.attr.cgroup;
}

static void close_rings(struct tracking *tracking)
{
    array_each (ring, &tracking->rings)
        ring_unmap(ring);
    array_free(&tracking->rings);
    sampler_close(&tracking->sampler);
}

void tracking_close(struct tracking *tracking)
{
    close_rings(tracking);
    array_free(&tracking->sampler.cpus);
}

static int map_rings(struct tracking *tracking, size_t size)
{
    array_each (cpu, &tracking->sampler.cpus) {
        array_each (descriptor, &tracking->sampler.descriptors) {
            struct ring ring;

            if (descriptor->cpu != *cpu)
                continue;
            if (ring_map(&ring, descriptor->fd, *cpu, size))
                return -1;
            array_push(&tracking->rings, ring);
            break;
        }
    }
    return 0;
}

static int fail_ring_size(size_t size)
{
    struct rlimit limit;

    if (errno != EPERM || getrlimit(RLIMIT_MEMLOCK, &limit))
        return fail("cannot map a ring of %s for each CPU: %m; use a smaller -m",
                    format_size(size).text);
    return fail("a ring of %s for each CPU is more memory than this user may lock: the limit is "
                "%ld KiB a CPU (kernel.perf_event_mlock_kb) plus %s (ulimit -l); use a smaller "
                "-m, raise a limit, or %s",
                format_size(size).text,
                file_read_number("/proc/sys/kernel/perf_event_mlock_kb", 516),
                format_size(limit.rlim_cur).text, privileges_remedy(CAPABILITY(IPC_LOCK)).text);
}

static size_t useful_ring_size(const struct tracking_options *options, size_t cpus)
{
    size_t size = options->expect_floods || options->switches ? FLOOD_RING : MODEST_RING;

    while (size > MODEST_RING && size * cpus > ALL_FLOOD_RINGS)
        size /= 2;
    return size;
}

int tracking_open(struct tracking *tracking, const struct target *target, const int_list *threads,
                  const struct tracking_options *options)
{
    struct sampler *sampler = &tracking->sampler;
    struct perf_event_attr *attr = &sampler->attr;
    const int_list only_ours = {.items = &(int){getpid()}, .count = 1};

    sampler->name = "tasks";
    *attr = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_period = 1,
        .sample_type = COMMON_SAMPLE_TYPE,
        .exclude_kernel = true,
        .exclude_hv = true,
        .enable_on_exec = target->workload != 0,
        .watermark = true,
        .cgroup = options->cgroups,
    };
    if (tracking_base_attr(attr, target))
        return -1;
    ask_for_tracking(attr, options->switches, options->data_mappings);
    /* Always, since a script may add an event that defers. Until then no such record comes. */
    if (perf_event_support()->deferred_stacks)
        *attr_flags(attr) |= ATTR_DEFER_OUTPUT;
    tracking->carrier = options->carrier ?: sampler;
    if (options->carrier) {
        tracking_describe(tracking, &options->carrier->attr);
        *attr_flags(&options->carrier->attr) |= *attr_flags(attr) & ATTR_DEFER_OUTPUT;
        threads = &only_ours; /* just to own the rings */
    }
    /* All of them, whatever -C says: a task may map a library on one CPU and run it on another. */
    array_each (cpu, &target->online_cpus)
        array_push(&sampler->cpus, *cpu);

    for (size_t size = options->ring_size ?: useful_ring_size(options, sampler->cpus.count);;
         size /= 2) {
        attr->wakeup_watermark = MIN(size / 4, options->sparse_samples ? size : LARGEST_WATERMARK);
        if (sampler_open(sampler, target, threads))
            return -1;
        if (map_rings(tracking, size) == 0) {
            log_detail("%zu rings of %s", tracking->rings.count, format_size(size).text);
            return 0;
        }
        if (options->ring_size || size <= (size_t)getpagesize())
            return fail_ring_size(size);
        close_rings(tracking);
    }
}

void tracking_enable(const struct tracking *tracking, bool enabled)
{
    if (tracking->carrier == &tracking->sampler)
        sampler_enable(&tracking->sampler, enabled);
}

bool tracking_may_have_lost(const struct tracking *tracking, struct ring *ring)
{
    uint64_t known = ring->lost_task_records;

    if (!perf_event_support()->lost_counts || tracking->carrier != &tracking->sampler)
        return true;
    ring->lost_task_records = sampler_lost(&tracking->sampler, ring->cpu);
    return ring->lost_task_records != known;
}
