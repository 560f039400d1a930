#include "events/sampling.h"

#include <inttypes.h>
#include <string.h>

#include "base/arch.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "capture/perf_event.h"
#include "stream/records.h"

#define DEFAULT_FREQUENCY 4000
#define DEFAULT_STACK_SIZE "8K"
#define LARGEST_STACK_SIZE 65528

static uint64_t highest_frequency(void)
{
    return file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", DEFAULT_FREQUENCY);
}

static int parse_positive(const char *text, uint64_t *value)
{
    if (parse_unsigned(text, value) || *value == 0 || *value > INT64_MAX)
        return fail("'%s' is not a whole number above zero", text);
    return 0;
}

int sampling_parse_period(struct sampling *sampling, const char *text)
{
    return parse_positive(text, &sampling->period);
}

int sampling_parse_frequency(struct sampling *sampling, const char *text)
{
    if (strcmp(text, "max") != 0)
        return parse_positive(text, &sampling->frequency);
    sampling->frequency = highest_frequency();
    return 0;
}

static int parse_stack_size(struct sampling *sampling, const char *text)
{
    uint64_t size;

    if (parse_size(text, &size) || size > LARGEST_STACK_SIZE)
        return fail("'%s' is not a stack size; give up to %d bytes", text, LARGEST_STACK_SIZE);
    sampling->call_graph = CALL_GRAPH_DWARF;
    sampling->stack_size = ALIGN_UP(size, sizeof(uint64_t));
    return 0;
}

int sampling_parse_call_graph(struct sampling *sampling, const char *text)
{
    if (strcmp(text, "fp") == 0)
        sampling->call_graph = CALL_GRAPH_FP;
    else if (strcmp(text, "fp,defer") == 0)
        sampling->call_graph = CALL_GRAPH_DEFERRED;
    else if (strcmp(text, "dwarf") == 0)
        return parse_stack_size(sampling, DEFAULT_STACK_SIZE);
    else if (starts_with(text, "dwarf,"))
        return parse_stack_size(sampling, text + strlen("dwarf,"));
    else if (strcmp(text, "no") == 0)
        sampling->call_graph = CALL_GRAPH_NONE;
    else
        return fail("unknown call graph mode '%s'; use fp, fp,defer, dwarf or dwarf,SIZE", text);
    return 0;
}

void sampling_inherit(struct sampling *sampling, const struct sampling *fallback)
{
    if (!sampling->period && !sampling->frequency) {
        sampling->period = fallback->period;
        sampling->frequency = fallback->frequency;
    }
    if (sampling->call_graph == CALL_GRAPH_UNSET) {
        sampling->call_graph = fallback->call_graph;
        sampling->stack_size = fallback->stack_size;
    }
    sampling->data_address |= fallback->data_address;
}

static uint64_t allowed_frequency(uint64_t wanted)
{
    uint64_t highest = highest_frequency();

    if (wanted > highest)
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
    if (sampling->period || (tracepoint && !sampling->frequency)) {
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
    if (sampling->call_graph == CALL_GRAPH_DWARF) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user = ARCH_UNWIND_REGISTERS;
        attr->sample_stack_user = sampling->stack_size;
        attr->exclude_callchain_user = true;
    }
}
