#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/perf_flags.h"
#include "cli/run_flags.h"

#define DEFAULT_BACKLOG (256 << 20)
#define LARGEST_RING (1ULL << 31)

struct record_options {
    struct common_options common;
    struct live_options live;
    string_list words; /* of the command line, less the flags that are withheld */
};

static int store_event(void *field, const char *text)
{
    array_push(&((struct live_options *)field)->events, (struct event_request){.spec = text});
    return 0;
}

static int store_filter(void *field, const char *text)
{
    struct live_options *options = field;

    if (!options->events.count)
        return fail("it applies to the -e before it, and there is none");

    struct event_request *event = &options->events.items[options->events.count - 1];
    if (event->filter)
        return fail("%s has a filter already; join the two with &&", event->spec);
    return store_text(&event->filter, text);
}

static int store_stacks(void *field, const char *text)
{
    (void)text;
    sampling_inherit(field,
                     &(struct sampling){.call_graph = CALL_GRAPH_FP, .call_graph_text = "fp"});
    return 0;
}

static int store_ids(void *field, const char *text)
{
    if (strchr(text, '-') || parse_ranges(text, field))
        return fail("'%s' is not a list of ids; write it like 1234,1235", text);
    return 0;
}

/* As in perf: a number of pages or a size, rounded up to a power of two. */
static int store_ring_size(void *field, const char *text)
{
    uint64_t size = getpagesize();
    uint64_t wanted;

    if (parse_unsigned(text, &wanted) == 0)
        wanted = MIN(wanted, LARGEST_RING) * size;
    else if (parse_size(text, &wanted))
        wanted = 0;
    if (!wanted || wanted > LARGEST_RING)
        return fail("'%s' is not a ring size; give pages, or a size up to 2G such as 8M", text);
    while (size < wanted)
        size *= 2;
    *(uint64_t *)field = size;
    return 0;
}

/* As in perf, a bare number is milliseconds. */
static int store_delay(void *field, const char *text)
{
    AUTO_FREE char *time = xformat("%s%s", text, text[strspn(text, "0123456789.")] ? "" : "ms");

    if (strcmp(text, "-1") == 0)
        *(uint64_t *)field = TIME_NEVER;
    else if (strcmp(text, "0") == 0)
        *(uint64_t *)field = 0;
    else if (parse_time(time, field))
        return fail("'%s' is not a delay; give milliseconds, a time such as 5s, or -1", text);
    return 0;
}

#define FIELD(name) offsetof(struct live_options, name)

static const struct flag event_flags[] = {
    {'e', "event", "EVENTS", "what to sample (default: cycles, else cpu-clock)", store_event, 0},
    {0, "filter", "EXPRESSION", "a kernel filter for the -e before it", store_filter, 0},
    {'F', "freq", "HZ", "samples a second, or max (default: 4000)", sampling_parse_frequency,
     FIELD(sampling)},
    {'c', "count", "N", "one sample every N events", sampling_parse_period, FIELD(sampling)},
    {'g', "stacks", NULL, "record stacks, by frame pointers", store_stacks, FIELD(sampling)},
    {0, "call-graph", "MODE", "record stacks: auto[,SIZE], fp, fp,defer or dwarf[,SIZE]",
     sampling_parse_call_graph, FIELD(sampling)},
    {'d', "data", NULL, "record data addresses", store_true, FIELD(sampling.data_address)},
    {0, "all-user", NULL, "sample only user space", store_true, FIELD(sampling.all_user)},
    {0, "all-kernel", NULL, "sample only the kernel", store_true, FIELD(sampling.all_kernel)},
    {'D', "delay", "MS|TIME", "start this much later; -1 waits for hp.resume", store_delay,
     FIELD(delay)},
    {0, "switch-events", NULL, "record context switches", store_true, FIELD(switch_events)},
    {0, "all-cgroups", NULL, "record each sample's cgroup", store_true, FIELD(all_cgroups)},
    {'m', "mmap-pages", "PAGES|SIZE", "the ring of each CPU", store_ring_size, FIELD(ring_size)},
    {0, "backlog", "SIZE", "how far hooks may fall behind (default: 256M)", store_size,
     FIELD(backlog)},
    {0},
};

static const struct flag target_flags[] = {
    {'p', "pid", "PIDS", "running processes, with their descendants", store_ids,
     FIELD(target.pids)},
    {0, "no-children", NULL, "leave out the descendants that they already have", store_true,
     FIELD(target.no_children)},
    {0, "children", NULL, NULL, store_true, FIELD(target.children)},
    {'t', "tid", "TIDS", "running threads", store_ids, FIELD(target.tids)},
    {'a', "all-cpus", NULL, "everything (default without a command)", store_true,
     FIELD(target.all_cpus)},
    {'C', "cpu", "CPUS", "these CPUs, as in 0,2-3", store_text, FIELD(target.cpus)},
    {'G', "cgroup", "NAME", "one cgroup", store_text, FIELD(target.cgroup)},
    {0, "no-inherit", NULL, "leave out new threads and children", store_true,
     FIELD(target.no_inherit)},
    {0, "duration", "TIME", "stop after this long, as in 500ms or 5m", store_time, FIELD(duration)},
    {0},
};

/* Only record has this letter: where there can be an input, -i names it. */
static const struct flag alias_flags[] = {
    {'i', "no-inherit", NULL, NULL, store_true, FIELD(target.no_inherit)},
    {0},
};

const struct flag_group record_flag_groups[] = {
    {"Scripts", script_flags, 0},
    {NULL, console_flags, 0},
    {NULL, listen_flags, 0},
    {"Events", event_flags, offsetof(struct record_options, live)},
    {"Targets", target_flags, offsetof(struct record_options, live)},
    {"Output (by default to perf.data)", sink_flags, 0},
    {NULL, general_flags, 0},
    {NULL, alias_flags, offsetof(struct record_options, live)},
    {NULL, perf_flags, 0},
    {0},
};

static const char usage[] = "Usage: hookperf record [options] [-- COMMAND [ARGUMENT]...]\n";

static int parse(struct record_options *options, struct shared_flags *shared)
{
    options->common.run.shared_flags = shared;
    options->words = shared_flags_filter(shared, options->live.argv);

    char **argv = options->words.items;
    int first_operand =
        flags_parse(record_flag_groups, (int)options->words.count - 2, argv + 1, options);

    if (first_operand < 0)
        return -1;
    if (argv[1 + first_operand])
        options->live.command = argv + 1 + first_operand;
    if (options->live.sampling.period && options->live.sampling.frequency)
        return fail("-F and -c both set the sampling rate; use one of them");
    if (options->live.sampling.all_user && options->live.sampling.all_kernel)
        return fail("--all-user and --all-kernel contradict each other; use one of them");
    /* The duration is that of the sampling. */
    if (options->live.duration && options->live.delay != TIME_NEVER)
        options->live.duration += options->live.delay;
    return common_options_apply(&options->common);
}

enum flag_need record_flag_need(const char *name)
{
    static const struct flag_group events[] = {{NULL, event_flags, 0}, {0}};
    static const struct flag_group others[] = {{NULL, perf_flags, 0}, {0}};

    if (strcmp(name, "duration") == 0 || flags_find(others, 0, name))
        return NEEDED_TO_START;
    if (strcmp(name, "children") == 0 || strcmp(name, "no-children") == 0 ||
        (flags_find(events, 0, name) && strcmp(name, "backlog") != 0))
        return NEEDED_FOR_EVENTS;
    return NEEDED_FOR_SCRIPTS;
}

static void free_options(struct record_options *options)
{
    common_options_free(&options->common);
    array_free(&options->live.events);
    array_free(&options->live.target.pids);
    array_free(&options->live.target.tids);
    array_free(&options->words);
}

/* Those flags that may have been withheld are all among the options of the live source. */
static int parse_again(void *context)
{
    struct record_options *options = context;
    struct record_options again = {
        .live = {.backlog = DEFAULT_BACKLOG, .argv = options->live.argv}};
    struct live_options earlier = options->live;
    int result = parse(&again, options->common.run.shared_flags);

    if (result == 0) {
        again.live.command = earlier.command;
        options->live = again.live;
        again.live = earlier;
    }
    free_options(&again);
    return result;
}

int record_with_flags(char **argv, struct shared_flags *shared)
{
    struct record_options options = {.live = {.backlog = DEFAULT_BACKLOG, .argv = argv}};
    int status;

    shared->parse_again = parse_again;
    shared->context = &options;
    if (parse(&options, shared))
        status = log_failure();
    else if (options.common.help)
        status = common_options_print_help(&options.common, usage, record_flag_groups);
    else
        status = run_to_end(&options.common.run, live_source_new(&options.live));
    free_options(&options);
    return status;
}

int command_record(int argc, char **argv)
{
    (void)argc;
    return record_with_flags(argv, &(struct shared_flags){0});
}
