#include "capture/counters.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

#include "base/log.h"
#include "capture/perf_event.h"

enum phase {
    PHASE_DECLARING,
    PHASE_OPEN,
    PHASE_RUNNING,
    PHASE_STOPPED,
};

struct cpu_losses {
    uint64_t of_closed; /* counters that can no longer be asked */
    uint64_t known;
    uint64_t reported;
};

struct counters {
    struct event_set *events;
    const struct target *target;
    const struct sampling *defaults;
    struct filter_loader loader;
    ARRAY(struct counter *) list; /* by event index */
    struct tracking tracking;
    struct cpu_losses *losses; /* by CPU number */
    enum phase phase;
    bool paused;
    pthread_mutex_t lock; /* against counters_stop() */
};

static int highest_cpu(const struct target *target)
{
    return target->online_cpus.items[target->online_cpus.count - 1];
}

struct counters *counters_new(struct event_set *events, const struct target *target,
                              const struct sampling *defaults, struct filter_loader loader)
{
    struct counters *counters = xzalloc(sizeof(*counters));

    counters->events = events;
    counters->target = target;
    counters->defaults = defaults;
    counters->loader = loader;
    counters->losses = xzalloc((highest_cpu(target) + 1) * sizeof(*counters->losses));
    pthread_mutex_init(&counters->lock, NULL);
    return counters;
}

void counters_free(struct counters *counters)
{
    if (!counters)
        return;
    array_each (counter, &counters->list) {
        counter_destroy(*counter);
        free(*counter);
    }
    array_free(&counters->list);
    tracking_close(&counters->tracking);
    pthread_mutex_destroy(&counters->lock);
    free(counters->losses);
    free(counters);
}

static void keep_to_user_space(struct event_spec *spec)
{
    static bool told;

    spec->attr.exclude_kernel = spec->attr.exclude_hv = true;
    if (!told)
        log_notice("sampling user space only: kernel.perf_event_paranoid keeps the kernel from "
                   "this user");
    told = true;
}

/* Newer kernels refuse an ordinary user a stack that could hold kernel frames. */
static void confine_stacks(struct perf_event_attr *attr)
{
    attr->exclude_callchain_kernel =
        attr->exclude_kernel && (attr->sample_type & PERF_SAMPLE_CALLCHAIN);
}

/* Trying now lets a script, or the default event, fall back to something else. */
static int try_hardware(struct event_spec *spec)
{
    struct perf_event_attr *attr = &spec->attr;

    if (spec->highest_precision)
        attr->precise_ip = 3;
    while (!perf_event_try(attr)) {
        if (!spec->highest_precision || attr->precise_ip == 0)
            return perf_event_explain(spec->name, attr, 0);
        attr->precise_ip--;
    }
    return 0;
}

static int complete_attr(const struct counters *counters, const struct event_request *request,
                         struct event_spec *spec)
{
    static const struct sampling every_event = {.period = 1};
    uint32_t type = spec->attr.type;

    if (request->filter && !spec->tracepoint)
        return fail("a filter is for tracepoints, and %s is none; use a Lua filter hook",
                    spec->name);
    if (tracking_base_attr(&spec->attr, counters->target))
        return -1;
    sampling_inherit(&spec->sampling, &request->sampling);
    if (request->from_script && spec->tracepoint)
        sampling_inherit(&spec->sampling, &every_event);
    sampling_inherit(&spec->sampling, counters->defaults);
    sampling_apply(&spec->sampling, &spec->attr);

    if (!spec->chose_privilege && !perf_event_support()->kernel_samples)
        keep_to_user_space(spec);
    confine_stacks(&spec->attr);
    if (type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW) {
        spec->attr.exclude_guest |= !spec->attr.exclude_host;
        return try_hardware(spec);
    }
    return 0;
}

static bool is_same_counter(const struct counter *counter, const struct event_spec *spec,
                            const char *filter)
{
    struct perf_event_attr attr = counter->attr;

    attr.enable_on_exec = false;
    if (probe_event_same(counter->probe_event, spec->probe_event))
        attr.config = spec->attr.config;
    return counter->users && counter->program_fd == spec->program_fd &&
           strcmp(counter->name, spec->name) == 0 &&
           strcmp(counter->filter ?: "", filter ?: "") == 0 &&
           memcmp((const char *)&attr, (const char *)&spec->attr, sizeof(attr)) == 0;
}

static int find_same(const struct counters *counters, const struct event_spec *spec,
                     const char *filter)
{
    for (size_t i = 0; i < counters->list.count; i++) {
        if (is_same_counter(counters->list.items[i], spec, filter))
            return (int)i;
    }
    return -1;
}

static struct counter *append(struct counters *counters, struct event_spec *spec,
                              const char *filter, const struct counter *leader)
{
    struct event *event = event_set_add(counters->events, spec->name, &spec->attr);
    struct counter *counter = xzalloc(sizeof(*counter));

    event->role = counters->phase == PHASE_DECLARING ? EVENT_RECORDED : EVENT_HOOKS_ONLY;
    event->group_size = spec->group_size;
    event->tracepoint = spec->tracepoint;
    spec->tracepoint = NULL;

    *counter = (struct counter){
        .name = event->name,
        .attr = spec->attr,
        .filter = filter ? xstrdup(filter) : NULL,
        .program_fd = spec->program_fd,
        .probe_event = spec->probe_event,
        .leader = leader,
        .users = 1,
        .call_graph = spec->sampling.call_graph,
    };
    counter->attr.disabled = !leader;
    spec->probe_event = NULL;
    counter_choose_cpus(counter, counters->target, &spec->cpus);
    array_push(&counters->list, counter);
    return counter;
}

static bool waits_for_exec(const struct counters *counters)
{
    return counters->target->workload && counters->phase < PHASE_RUNNING && !counters->paused;
}

/* Opens the counters from index `first` on. */
static int open_from(struct counters *counters, size_t first, const int_list *threads)
{
    for (size_t i = first; i < counters->list.count; i++) {
        struct counter *counter = counters->list.items[i];

        if (!counter->users)
            continue;
        if (!counter->cpus.count)
            return fail("%s does not count on the chosen CPUs; widen -C", counter->name);
        counter->attr.enable_on_exec = waits_for_exec(counters) && !counter->leader;
        if (counter_open(counter, counters->target, threads) ||
            counter_connect(counter, &counters->tracking.rings, counters->events,
                            counters->events->list.items[i]))
            return -1;
    }
    return 0;
}

static void enable_from(struct counters *counters, size_t first, bool enabled)
{
    for (size_t i = first; i < counters->list.count; i++)
        counter_enable(counters->list.items[i], enabled);
}

static int open_late(struct counters *counters, size_t first)
{
    int_list threads = target_threads(counters->target, counters->target->inherit);
    int result = open_from(counters, first, &threads);

    array_free(&threads);
    if (result == 0 && counters->phase == PHASE_RUNNING && !counters->paused)
        enable_from(counters, first, true);
    return result;
}

static int add_specs(struct counters *counters, event_specs *specs, const char *filter,
                     int_list *indexes)
{
    size_t first = counters->list.count;
    const struct counter *leader = NULL;
    int members_left = 0;

    array_each (spec, specs) {
        int same = spec->group_size || members_left ? -1 : find_same(counters, spec, filter);

        array_push(indexes, same >= 0 ? same : (int)counters->list.count);
        if (same >= 0) {
            counters->list.items[same]->users++;
        } else if (members_left) {
            append(counters, spec, filter, leader);
            members_left--;
        } else {
            leader = append(counters, spec, filter, NULL);
            members_left = MAX(spec->group_size - 1, 0);
        }
    }
    /* Once the recording has stopped there is nothing left to open an event on. */
    if (counters->phase == PHASE_DECLARING || counters->phase == PHASE_STOPPED ||
        open_late(counters, first) == 0)
        return 0;
    for (size_t i = first; i < counters->list.count; i++)
        counter_destroy(counters->list.items[i]);
    return -1;
}

static int prepare_specs(const struct counters *counters, const struct event_request *request,
                         event_specs *specs)
{
    if (event_specs_parse(request->spec, &counters->loader, specs))
        return -1;
    if (request->name && specs->count > 1)
        return fail("'%s' is %zu events, which cannot share the name '%s'", request->spec,
                    specs->count, request->name);
    array_each (spec, specs) {
        if (request->name) {
            free(spec->name);
            spec->name = xstrdup(request->name);
        }
        if (event_spec_realize(spec) || complete_attr(counters, request, spec))
            return -1;
    }
    return 0;
}

int counters_add(struct counters *counters, const struct event_request *request, int_list *indexes)
{
    event_specs specs = {0};
    int result = prepare_specs(counters, request, &specs);

    if (result == 0) {
        pthread_mutex_lock(&counters->lock);
        result = add_specs(counters, &specs, request->filter, indexes);
        pthread_mutex_unlock(&counters->lock);
    }
    event_specs_free(&specs);
    return result;
}

void counters_suggest_call_graph(struct counters *counters, int index,
                                 const struct sampling *sampling)
{
    struct counter *counter = counters->list.items[index];

    if (counters->phase != PHASE_DECLARING || counter->call_graph != CALL_GRAPH_UNSET)
        return;
    counter->call_graph = sampling->call_graph;
    sampling_apply_call_graph(sampling, &counter->attr);
    confine_stacks(&counter->attr);
    event_set_describe(counters->events, counters->events->list.items[index], &counter->attr);
}

void counters_release(struct counters *counters, int index)
{
    struct counter *counter = counters->list.items[index];

    if (counters->events->list.items[index]->role != EVENT_HOOKS_ONLY || !counter->users ||
        --counter->users)
        return;
    pthread_mutex_lock(&counters->lock);
    counter_enable(counter, false);
    array_each (cpu, &counter->cpus)
        counters->losses[*cpu].of_closed += counter_lost(counter, *cpu);
    counter_destroy(counter);
    pthread_mutex_unlock(&counters->lock);
}

/* The workload was forked earlier, and keeps its own limit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* The first event stands for the tracking event too, so that a file lists only what was asked for.
 */
static struct event *tracking_owner(struct counters *counters)
{
    if (!counters->list.count) {
        struct event_spec spec = {.name = "dummy", .attr = counters->tracking.counter.attr};

        append(counters, &spec, NULL, NULL)->users = 0;
        counters->events->list.items[0]->role = EVENT_TRACKING;
    }

    struct event *event = counters->events->list.items[0];
    tracking_describe(&counters->tracking, &event->attr);
    return event;
}

int counters_open(struct counters *counters, size_t ring_size, bool switches)
{
    struct tracking *tracking = &counters->tracking;
    struct tracking_options options = {.ring_size = ring_size, .switches = switches};
    int_list threads = target_threads(counters->target, false);

    array_each (counter, &counters->list) {
        options.expect_floods |= !(*counter)->attr.freq || (*counter)->attr.sample_stack_user;
        options.data_mappings |= (*counter)->attr.sample_stack_user != 0;
    }
    raise_descriptor_limit();

    bool failed = tracking_open(tracking, counters->target, &threads, &options) ||
                  open_from(counters, 0, &threads) ||
                  counter_connect(&tracking->counter, &tracking->rings, counters->events,
                                  tracking_owner(counters));
    array_free(&threads);
    counters->phase = PHASE_OPEN;
    return failed ? -1 : 0;
}

/* An event cannot be told to ignore the exec after all, so a pause before the start reopens it. */
static int match_pause_at_exec(struct counters *counters)
{
    bool stale = false;

    array_each (counter, &counters->list)
        stale |= (*counter)->users && !(*counter)->leader &&
                 (*counter)->attr.enable_on_exec != waits_for_exec(counters);
    if (!stale)
        return 0;
    array_each (counter, &counters->list)
        counter_close(*counter);
    return open_late(counters, 0);
}

int counters_start(struct counters *counters)
{
    if (!counters->target->workload) {
        counter_enable(&counters->tracking.counter, true);
        enable_from(counters, 0, !counters->paused);
    } else if (match_pause_at_exec(counters)) {
        return -1;
    }
    counters->phase = PHASE_RUNNING;
    return 0;
}

void counters_pause(struct counters *counters, bool paused)
{
    pthread_mutex_lock(&counters->lock);
    if (counters->phase == PHASE_RUNNING && counters->paused != paused)
        enable_from(counters, 0, !paused);
    counters->paused = paused;
    pthread_mutex_unlock(&counters->lock);
}

void counters_stop(struct counters *counters)
{
    pthread_mutex_lock(&counters->lock);
    enable_from(counters, 0, false);
    counter_enable(&counters->tracking.counter, false);
    counters->phase = PHASE_STOPPED;
    pthread_mutex_unlock(&counters->lock);
}

struct tracking *counters_tracking(struct counters *counters)
{
    return &counters->tracking;
}

uint64_t counters_take_lost(struct counters *counters, int cpu, uint64_t most, uint64_t fallback)
{
    if (!perf_event_support()->lost_counts || cpu < 0 || cpu > highest_cpu(counters->target))
        return fallback;

    struct cpu_losses *losses = &counters->losses[cpu];
    if (losses->known - losses->reported < most) {
        losses->known = losses->of_closed;
        array_each (counter, &counters->list)
            losses->known += counter_lost(*counter, cpu);
    }

    uint64_t count = MIN(most, losses->known - losses->reported);
    losses->reported += count;
    return count;
}
