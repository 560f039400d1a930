#include "capture/sample_attr.h"

#include <inttypes.h>

#include "base/arch.h"
#include "base/files.h"
#include "base/log.h"
#include "capture/perf_event.h"
#include "stream/records.h"

#define DEFAULT_FREQUENCY 4000
/* For an event without a set rate: every sample takes the whole size in the ring. */
#define FLOOD_STACK_SIZE (16 << 10)

static uint64_t allowed_frequency(uint64_t wanted)
{
    uint64_t highest =
        file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", DEFAULT_FREQUENCY);

    if (wanted > highest && wanted != HIGHEST_FREQUENCY)
        log_notice("sampling at %" PRIu64 " Hz, not %" PRIu64
                   ": that is the limit in kernel.perf_event_max_sample_rate",
                   highest, wanted);
    return MIN(wanted ?: DEFAULT_FREQUENCY, highest);
}

static void defer_user_frames(struct perf_event_attr *attr)
{
    static bool told;
    const struct kernel_support *support = perf_event_support();

    if (support && support->deferred_stacks) {
        *attr_flags(attr) |= ATTR_DEFER_CALLCHAIN;
    } else if (!told) {
        log_notice("this kernel cannot defer user stacks; using --call-graph fp");
        told = true;
    }
}

void sampling_apply(const struct sampling *sampling, struct perf_event_attr *attr)
{
    bool tracepoint = attr->type == PERF_TYPE_TRACEPOINT;
    bool faults =
        attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
                                             attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
                                             attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);

    attr->sample_type = COMMON_SAMPLE_TYPE;
    if (sampling->period ||
        ((tracepoint || attr->type == PERF_TYPE_BREAKPOINT) && !sampling->frequency)) {
        attr->sample_period = sampling->period ?: 1;
    } else {
        attr->freq = true;
        attr->sample_freq = allowed_frequency(sampling->frequency);
    }
    /* Asked for the period, the kernel samples every software event, whatever the period is. */
    if (attr->freq || attr->sample_period == 1)
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    if (tracepoint)
        attr->sample_type |= PERF_SAMPLE_RAW;
    if (sampling->data_address || faults)
        attr->sample_type |= PERF_SAMPLE_ADDR;
    sampling_apply_call_graph(sampling, attr);
}

void sampling_apply_call_graph(const struct sampling *sampling, struct perf_event_attr *attr)
{
    if (sampling->call_graph > CALL_GRAPH_NONE)
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (sampling->call_graph == CALL_GRAPH_DEFERRED)
        defer_user_frames(attr);
    if (sampling->call_graph == CALL_GRAPH_DWARF || sampling->call_graph == CALL_GRAPH_AUTO) {
        attr->sample_type |= SAMPLE_USER_STATE;
        attr->sample_regs_user = ARCH_UNWIND_REGISTERS;
        attr->sample_stack_user = sampling->stack_size
                                      ?: attr->freq ? LARGEST_STACK_SIZE
                                                    : FLOOD_STACK_SIZE;
        /* With auto, the kernel's walk by frame pointers carries on where the copy ends. */
        attr->exclude_callchain_user = sampling->call_graph == CALL_GRAPH_DWARF;
    } else if (sampling->call_graph > CALL_GRAPH_NONE && ARCH_LEAF_REGISTERS != 0) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER;
        attr->sample_regs_user = ARCH_LEAF_REGISTERS;
    }
}

void sampling_confine_stacks(struct perf_event_attr *attr)
{
    attr->exclude_callchain_kernel =
        attr->exclude_kernel && (attr->sample_type & PERF_SAMPLE_CALLCHAIN);
}
