#include "capture/samplers.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/file_limit.h"
#include "base/files.h"
#include "base/log.h"
#include "capture/closer.h"
#include "capture/filter_rules.h"
#include "capture/joiners.h"
#include "capture/perf_event.h"
#include "capture/preparation.h"

#define STACKS_PER_RING 16
/* A target may never stop forking. */
#define MOST_REOPENINGS 2

/* For files, BPF objects and the clients of the prompt. */
#define SPARE_DESCRIPTORS 64

enum phase {
    PHASE_DECLARING,
    PHASE_OPEN,
    PHASE_RUNNING,
    PHASE_STOPPED,
};

struct cpu_losses {
    uint64_t of_closed; /* samplers that can no longer be asked */
    uint64_t known;
    uint64_t reported;
};

struct samplers {
    struct event_set *events;
    const struct target *target;
    const struct sampling *defaults;
    struct filter_loader loader;
    sampler_list list; /* by event index */
    struct tracking tracking;
    struct cpu_losses *losses; /* by CPU number */
    enum phase phase;
    bool has_cgroups;
    bool paused, told_of_blind_pause;
    bool delayed; /* paused by samplers_delay(), and by nothing since */
    uint64_t first_enabled;
    volatile uint64_t *mirror; /* see samplers_mirror(); may be NULL */
    pthread_mutex_t lock;      /* against the capture thread */
};

static int highest_cpu(const struct target *target)
{
    return target->online_cpus.items[target->online_cpus.count - 1];
}

struct samplers *samplers_new(struct event_set *events, const struct target *target,
                              const struct sampling *defaults, struct filter_loader loader)
{
    struct samplers *samplers = xzalloc(sizeof(*samplers));

    samplers->events = events;
    samplers->target = target;
    samplers->defaults = defaults;
    samplers->loader = loader;
    samplers->losses = xzalloc((highest_cpu(target) + 1) * sizeof(*samplers->losses));
    pthread_mutex_init(&samplers->lock, NULL);
    return samplers;
}

/* A probe or a BPF program has to be gone when hookperf is. A stopped tracepoint does nothing. */
static int start_closer(const struct samplers *samplers)
{
    AUTO_ARRAY int_list descriptors = {0};
    size_t tracepoints = 0;

    array_each (item, &samplers->list) {
        const struct sampler *sampler = *item;

        if (sampler->attr.type != PERF_TYPE_TRACEPOINT || sampler->probe_event ||
            sampler_program(sampler))
            continue;
        tracepoints++;
        array_each (descriptor, &sampler->descriptors)
            array_push(&descriptors, descriptor->fd);
    }
    return tracepoints > TRACEPOINTS_WORTH_WAITING_FOR ? closer_start(&descriptors) : -1;
}

void samplers_free(struct samplers *samplers)
{
    if (!samplers)
        return;

    AUTO_CLOSE int closer __attribute__((unused)) = start_closer(samplers);
    array_each (sampler, &samplers->list) {
        sampler_destroy(*sampler);
        free(*sampler);
    }
    array_free(&samplers->list);
    tracking_close(&samplers->tracking);
    pthread_mutex_destroy(&samplers->lock);
    free(samplers->losses);
    free(samplers);
}

static bool is_same_sampler(const struct sampler *sampler, const struct event_spec *spec,
                            const char *filter)
{
    struct perf_event_attr attr = sampler->attr;

    attr.enable_on_exec = false;
    if (sampler->chooses_stack_size && !spec->sampling.stack_size)
        attr.sample_stack_user = spec->attr.sample_stack_user;
    if (probe_event_same(sampler->probe_event, spec->probe_event))
        attr.config = spec->attr.config;
    return sampler->users && sampler->program_fd == spec->program_fd &&
           strcmp(sampler->name, spec->name) == 0 &&
           strcmp(sampler->filter ?: "", filter ?: "") == 0 &&
           memcmp((const char *)&attr, (const char *)&spec->attr, sizeof(attr)) == 0;
}

static int find_same(const struct samplers *samplers, const struct event_spec *spec,
                     const char *filter)
{
    for (size_t i = 0; i < samplers->list.count; i++) {
        if (is_same_sampler(samplers->list.items[i], spec, filter))
            return (int)i;
    }
    return -1;
}

static void note_call_graph(struct samplers *samplers, struct sampler *sampler, struct event *event,
                            const struct sampling *sampling)
{
    sampler->call_graph = sampling->call_graph;
    if (sampling->call_graph != CALL_GRAPH_AUTO)
        return;
    sampler->chooses_stack_size = !sampling->stack_size;
    event_set_unwind_on_arrival(samplers->events, event);
}

static struct sampler *append(struct samplers *samplers, struct event_spec *spec,
                              const char *filter, const struct sampler *leader)
{
    struct event *event = event_set_add(samplers->events, spec->name, &spec->attr);
    struct sampler *sampler = xzalloc(sizeof(*sampler));

    event->is_relayed = filter_can_be_relayed(spec, filter, leader || spec->group_size);
    samplers->events->has_relays |= event->is_relayed;
    event->role = samplers->phase == PHASE_DECLARING ? EVENT_RECORDED : EVENT_HOOKS_ONLY;
    event->group_size = spec->group_size;
    event->tracepoint = spec->tracepoint;
    spec->tracepoint = NULL;
    samplers->events->has_probes |= event->tracepoint && event->tracepoint->probe;

    *sampler = (struct sampler){
        .name = event->name,
        .attr = spec->attr,
        .filter = filter ? xstrdup(filter) : NULL,
        .program_fd = spec->program_fd,
        .is_relayed = event->is_relayed,
        .probe_event = spec->probe_event,
        .leader = leader,
        .users = 1,
    };
    note_call_graph(samplers, sampler, event, &spec->sampling);
    if (spec->probe)
        sampler->awaited =
            sampler_prepare_probe(spec->probe, samplers->target, samplers->phase >= PHASE_RUNNING);
    if (spec->probe && spec->probe->spec.binary)
        sampler->sought =
            (struct sought_probe){xstrdup(spec->probe->text), xstrdup(spec->probe->spec.name),
                                  spec->probe->use, spec->probe->files_seen};
    if (event_pairs_hits(event)) /* probe_samples_take() sees to the event's own rate */
        sampler->attr.sample_period = 1, sampler->attr.freq = false;
    sampler->attr.disabled = !leader;
    spec->probe_event = NULL;
    sampler_choose_cpus(sampler, samplers->target, &spec->encodings);
    array_push(&samplers->list, sampler);
    return sampler;
}

static bool waits_for_exec(const struct samplers *samplers)
{
    return samplers->target->workload && samplers->phase < PHASE_RUNNING && !samplers->paused;
}

/* The capture thread may be late by some milliseconds, and the ring has to hold their samples. */
static void fit_stack_to_ring(struct sampler *sampler, const ring_list *rings)
{
    if (sampler->chooses_stack_size && rings->count)
        sampler->attr.sample_stack_user =
            MIN(sampler->attr.sample_stack_user, rings->items[0].size / STACKS_PER_RING);
}

static int open_one(struct samplers *samplers, size_t index, const int_list *threads)
{
    struct sampler *sampler = samplers->list.items[index];
    struct event *event = samplers->events->list.items[index];

    if (sampler->is_relayed && !sampler->port.filters_fd) {
        const struct relay_request request = {event->tracepoint, sampler_program(sampler),
                                              sampler->attr.sample_period};

        if (samplers->loader.relay(samplers->loader.context, &request, &sampler->port))
            return -1;
        event->is_relayed_syscall = sampler->port.is_for_syscall;
    }
    sampler->attr.enable_on_exec = waits_for_exec(samplers) && !sampler->leader;
    fit_stack_to_ring(sampler, &samplers->tracking.rings);
    event->copy_size = sampler->attr.sample_stack_user;
    event->has_given_copy_size = !sampler->chooses_stack_size;
    return sampler_open(sampler, samplers->target, threads)
               ?: sampler_connect(sampler, &samplers->tracking.rings, samplers->events, event);
}

/* The members of a group cannot be opened before their leader. */
static bool is_awaiting(const struct sampler *sampler)
{
    return sampler->awaited.path || (sampler->leader && sampler->leader->awaited.path);
}

/* Opens the samplers from index `first` on. */
static int open_from(struct samplers *samplers, size_t first, const int_list *threads)
{
    for (size_t i = first; i < samplers->list.count; i++) {
        const struct sampler *sampler = samplers->list.items[i];

        if (sampler->users && !is_awaiting(sampler) && open_one(samplers, i, threads))
            return -1;
    }
    return 0;
}

static void enable_from(struct samplers *samplers, size_t first, bool enabled)
{
    for (size_t i = first; i < samplers->list.count; i++)
        sampler_enable(samplers->list.items[i], enabled);
}

static void close_from(struct samplers *samplers, size_t first)
{
    for (size_t i = first; i < samplers->list.count; i++)
        sampler_close(samplers->list.items[i]);
}

/* A task that is born meanwhile may or may not inherit the events, so they are opened anew. */
static int open_late(struct samplers *samplers, size_t first)
{
    const struct target *target = samplers->target;
    AUTO_ARRAY int_list threads = target_threads(target, target->inherit);
    int result = open_from(samplers, first, &threads);

    for (int left = MOST_REOPENINGS;
         result == 0 && left && target_has_grown(target, true, &threads); left--) {
        close_from(samplers, first);
        result = open_from(samplers, first, &threads);
    }
    if (result == 0 && samplers->phase == PHASE_RUNNING && !samplers->paused)
        enable_from(samplers, first, true);
    return result;
}

static int add_specs(struct samplers *samplers, event_specs *specs, const char *filter,
                     int_list *indexes)
{
    size_t first = samplers->list.count;
    const struct sampler *leader = NULL;
    int members_left = 0;

    array_each (spec, specs) {
        int same = spec->group_size || members_left ? -1 : find_same(samplers, spec, filter);

        array_push(indexes, same >= 0 ? same : (int)samplers->list.count);
        if (same >= 0) {
            samplers->list.items[same]->users++;
        } else if (members_left) {
            append(samplers, spec, filter, leader);
            members_left--;
        } else {
            leader = append(samplers, spec, filter, NULL);
            members_left = MAX(spec->group_size - 1, 0);
        }
    }
    /* Once the recording has stopped there is nothing left to open an event on. */
    if (filter_check_neighbours(&samplers->list) == 0 &&
        (samplers->phase == PHASE_DECLARING || samplers->phase == PHASE_STOPPED ||
         open_late(samplers, first) == 0))
        return 0;
    for (size_t i = first; i < samplers->list.count; i++)
        sampler_destroy(samplers->list.items[i]);
    return -1;
}

int samplers_add(struct samplers *samplers, const struct event_request *request, int_list *indexes)
{
    const struct spec_context context = {samplers->target, samplers->defaults, &samplers->loader,
                                         samplers->has_cgroups};
    event_specs specs = {0};
    int result = event_specs_prepare(&context, request, &specs);

    if (result == 0) {
        pthread_mutex_lock(&samplers->lock);
        result = add_specs(samplers, &specs, request->filter, indexes);
        pthread_mutex_unlock(&samplers->lock);
    }
    event_specs_free(&specs);
    return result;
}

void samplers_suggest_call_graph(struct samplers *samplers, int index,
                                 const struct sampling *sampling)
{
    struct sampler *sampler = samplers->list.items[index];

    if (samplers->phase != PHASE_DECLARING || sampler->call_graph != CALL_GRAPH_UNSET)
        return;
    sampling_apply_call_graph(sampling, &sampler->attr);
    sampling_confine_stacks(&sampler->attr);
    event_set_describe(samplers->events, samplers->events->list.items[index], &sampler->attr);
    note_call_graph(samplers, sampler, samplers->events->list.items[index], sampling);
}

const struct sampler *samplers_at(const struct samplers *samplers, int index)
{
    return samplers->list.items[index];
}

void samplers_set_rider(struct samplers *samplers, int index, enum hp_rider_kind kind, int program)
{
    struct sampler *sampler = samplers->list.items[index];
    struct event *event = samplers->events->list.items[index];

    event->rider = kind;
    sampler->rider_fd = program;
    /* A program of the tracepoint's own would cost everyone the samples for which it is skipped. */
    sampler->is_relayed = event->is_relayed = kind == HP_RIDER_ON_TRACEPOINT;
    samplers->events->has_relays |= event->is_relayed;
    /* Asked for no bytes at all, older kernels write a word more than the sample has room for. */
    if (sampler_is_frequent(sampler))
        sampler->attr.sample_stack_user = sizeof(uint64_t);
}

void samplers_add_cgroups(struct samplers *samplers)
{
    samplers->has_cgroups = true;
    for (size_t i = 0; i < samplers->list.count; i++) {
        samplers->list.items[i]->attr.sample_type |= PERF_SAMPLE_CGROUP;
        samplers->events->list.items[i]->attr.sample_type |= PERF_SAMPLE_CGROUP;
    }
}

void samplers_release(struct samplers *samplers, int index)
{
    struct sampler *sampler = samplers->list.items[index];

    if (samplers->events->list.items[index]->role != EVENT_HOOKS_ONLY || !sampler->users ||
        --sampler->users)
        return;
    pthread_mutex_lock(&samplers->lock);
    sampler_enable(sampler, false);
    array_each (cpu, &sampler->cpus)
        samplers->losses[*cpu].of_closed += sampler_lost(sampler, *cpu);
    sampler_destroy(sampler);
    pthread_mutex_unlock(&samplers->lock);
}

/* The event to bring the task records, if one of their own would take too many descriptors. */
static struct sampler *choose_carrier(const struct samplers *samplers, size_t threads, rlim_t limit)
{
    size_t cpus = samplers->target->online_cpus.count, for_each_thread = cpus;
    struct sampler *carrier = NULL;

    array_each (sampler, &samplers->list) {
        for_each_thread += (*sampler)->cpus.count;
        if (!carrier && (*sampler)->users && !(*sampler)->is_relayed &&
            (*sampler)->cpus.count == cpus)
            carrier = *sampler;
    }
    return threads > 1 && threads * for_each_thread + SPARE_DESCRIPTORS > limit ? carrier : NULL;
}

/* The first event stands for the tracking event too, so a file lists only what was asked for. */
static struct event *tracking_owner(struct samplers *samplers)
{
    if (!samplers->list.count) {
        struct event_spec spec = {.name = "dummy", .attr = samplers->tracking.sampler.attr};

        append(samplers, &spec, NULL, NULL)->users = 0;
        samplers->events->list.items[0]->role = EVENT_TRACKING;
    }

    struct event *event = samplers->events->list.items[0];
    tracking_describe(&samplers->tracking, &event->attr);
    return event;
}

static int open_all(struct samplers *samplers, const int_list *threads,
                    const struct tracking_options *options)
{
    struct tracking *tracking = &samplers->tracking;

    if (tracking_open(tracking, samplers->target, threads, options) ||
        open_from(samplers, 0, threads))
        return -1;
    return sampler_connect(&tracking->sampler, &tracking->rings, samplers->events,
                           tracking_owner(samplers));
}

int samplers_open(struct samplers *samplers, size_t ring_size, bool switches)
{
    const struct target *target = samplers->target;
    struct tracking_options options = {
        .ring_size = ring_size, .switches = switches, .cgroups = samplers->has_cgroups};
    AUTO_ARRAY int_list threads = target_threads(target, false);

    array_each (sampler, &samplers->list) {
        options.expect_floods |= !(*sampler)->attr.freq || (*sampler)->attr.sample_stack_user;
        options.sparse_samples |= (*sampler)->call_graph == CALL_GRAPH_AUTO;
        options.data_mappings |= (*sampler)->call_graph == CALL_GRAPH_DWARF;
    }
    options.carrier = choose_carrier(samplers, threads.count, file_limit());

    int result = open_all(samplers, &threads, &options);

    /* As in open_late(). To add only the new tasks would count twice those that did inherit. */
    for (int left = MOST_REOPENINGS;
         result == 0 && left && target_has_grown(target, false, &threads); left--) {
        close_from(samplers, 0);
        tracking_close(&samplers->tracking);
        result = open_all(samplers, &threads, &options);
    }
    samplers->phase = PHASE_OPEN;
    return result;
}

/* An event cannot be told to ignore the exec after all, so a pause before the start reopens it. */
static int match_pause_at_exec(struct samplers *samplers)
{
    bool stale = false;

    array_each (sampler, &samplers->list)
        stale |= (*sampler)->users && !(*sampler)->leader && !is_awaiting(*sampler) &&
                 (*sampler)->attr.enable_on_exec != waits_for_exec(samplers);
    if (!stale)
        return 0;
    close_from(samplers, 0);
    return open_late(samplers, 0);
}

static void tell_if_blind(struct samplers *samplers)
{
    if (!samplers->paused || samplers->told_of_blind_pause || samplers->phase != PHASE_RUNNING ||
        samplers->tracking.carrier == &samplers->tracking.sampler)
        return;
    log_notice("names may be wrong after this pause: there are too few descriptors to follow new "
               "programs and mappings during it; raise `ulimit -n`");
    samplers->told_of_blind_pause = true;
}

static void update_mirror(struct samplers *samplers)
{
    if (samplers->mirror)
        *samplers->mirror = samplers->phase == PHASE_RUNNING && !samplers->paused;
}

void samplers_mirror(struct samplers *samplers, volatile uint64_t *word)
{
    pthread_mutex_lock(&samplers->lock);
    samplers->mirror = word;
    update_mirror(samplers);
    pthread_mutex_unlock(&samplers->lock);
}

int samplers_start(struct samplers *samplers)
{
    if (!samplers->target->workload) {
        tracking_enable(&samplers->tracking, true);
        enable_from(samplers, 0, !samplers->paused);
    } else if (match_pause_at_exec(samplers)) {
        return -1;
    }
    samplers->phase = PHASE_RUNNING;
    update_mirror(samplers);
    tell_if_blind(samplers);
    return 0;
}

static enum loader_state await_loader(const sampler_list *waiting, struct workload *workload)
{
    AUTO_ARRAY shared_pages pages = {0};

    array_each (sampler, waiting)
        array_push(&pages, (*sampler)->awaited);

    enum loader_state state = pages.count ? workload_load(workload, &pages) : LOADER_ENDED;
    for (size_t i = 0; i < waiting->count && state != LOADER_ENDED; i++)
        log_notice("%s: %s", waiting->items[i]->name,
                   state == LOADER_DONE ? PROBE_SEMAPHORE_CAVEAT : PROBE_SEMAPHORE_EXEC_CAVEAT);
    return state;
}

int samplers_await_loader(struct samplers *samplers, struct workload *workload,
                          const sampler_list *carriers)
{
    AUTO_ARRAY sampler_list waiting = {0};
    int result = 0;

    array_each (sampler, &samplers->list) {
        if ((*sampler)->awaited.path)
            array_push(&waiting, *sampler);
    }
    array_each (carrier, carriers)
        array_push(&waiting, *carrier);
    if (await_loader(&waiting, workload) == LOADER_ENDED)
        return 0;

    AUTO_ARRAY int_list threads = target_threads(samplers->target, false);
    array_each (carrier, carriers)
        result = result ?: sampler_open(*carrier, samplers->target, &threads);
    for (size_t i = 0; i < samplers->list.count && result == 0; i++) {
        if (!is_awaiting(samplers->list.items[i]))
            continue;
        result = open_one(samplers, i, &threads);
        sampler_enable(samplers->list.items[i], !samplers->paused);
    }
    return result;
}

void samplers_follow_files(struct samplers *samplers)
{
    for (size_t i = 0; i < samplers->list.count; i++) {
        struct sampler *sampler = samplers->list.items[i], joiner;

        if (!sampler->sought.text ||
            !joiner_open(&joiner, sampler, samplers->events->list.items[i], samplers->target,
                         &samplers->tracking.rings, samplers->events))
            continue;
        pthread_mutex_lock(&samplers->lock);
        array_push(&sampler->joiners, joiner);
        sampler_enable(&joiner, samplers->phase == PHASE_RUNNING && !samplers->paused);
        pthread_mutex_unlock(&samplers->lock);
    }
}

static void set_paused(struct samplers *samplers, bool paused)
{
    if (!paused && samplers->first_enabled == TIME_NEVER)
        samplers->first_enabled = clock_now();
    if (samplers->phase == PHASE_RUNNING && samplers->paused != paused)
        enable_from(samplers, 0, !paused);
    samplers->paused = paused;
    samplers->delayed = false;
    update_mirror(samplers);
    tell_if_blind(samplers);
}

void samplers_pause(struct samplers *samplers, bool paused)
{
    pthread_mutex_lock(&samplers->lock);
    set_paused(samplers, paused);
    pthread_mutex_unlock(&samplers->lock);
}

bool samplers_are_paused(struct samplers *samplers)
{
    pthread_mutex_lock(&samplers->lock);
    bool paused = samplers->paused;
    pthread_mutex_unlock(&samplers->lock);
    return paused;
}

void samplers_delay(struct samplers *samplers)
{
    samplers->paused = samplers->delayed = true;
    samplers->first_enabled = TIME_NEVER;
}

uint64_t samplers_first_enabled(struct samplers *samplers)
{
    pthread_mutex_lock(&samplers->lock);
    uint64_t time = samplers->first_enabled;
    pthread_mutex_unlock(&samplers->lock);
    return time;
}

void samplers_end_delay(struct samplers *samplers)
{
    pthread_mutex_lock(&samplers->lock);
    if (samplers->delayed)
        set_paused(samplers, false);
    pthread_mutex_unlock(&samplers->lock);
}

void samplers_stop(struct samplers *samplers)
{
    pthread_mutex_lock(&samplers->lock);
    enable_from(samplers, 0, false);
    tracking_enable(&samplers->tracking, false);
    samplers->phase = PHASE_STOPPED;
    update_mirror(samplers);
    pthread_mutex_unlock(&samplers->lock);
}

struct tracking *samplers_tracking(struct samplers *samplers)
{
    return &samplers->tracking;
}

uint64_t samplers_take_lost(struct samplers *samplers, int cpu, uint64_t most, uint64_t fallback)
{
    if (!perf_event_support()->lost_counts || cpu < 0 || cpu > highest_cpu(samplers->target))
        return fallback;

    struct cpu_losses *losses = &samplers->losses[cpu];
    if (losses->known - losses->reported < most) {
        losses->known = losses->of_closed;
        array_each (sampler, &samplers->list)
            losses->known += sampler_lost(*sampler, cpu);
    }

    uint64_t count = MIN(most, losses->known - losses->reported);
    losses->reported += count;
    return count;
}
