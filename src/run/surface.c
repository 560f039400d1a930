/* What scripts ask of a run. The rest of surface.h is in the file of each subject. */
#include <math.h>

#include "base/own_code.h"
#include "events/names.h"
#include "run/batch.h"
#include "run/pipeline.h"
#include "script/directory.h"

const struct hp_run_info *hp_run_info(struct hp_run *run)
{
    OWN_CODE;
    return &run->info;
}

double hp_wall_clock(struct hp_run *run)
{
    OWN_CODE;
    return (double)(clock_now() - run->stream.origin);
}

/* Live, the date may have been corrected since the recording began. */
double hp_unix_origin(struct hp_run *run)
{
    OWN_CODE;
    if (!run->info.has_kernel)
        return run->info.unix_origin;

    /* Two clocks are never read at one instant, and a replay has to give the very same dates. */
    double origin = (double)clock_date_of(run->stream.origin);
    return fabs(origin - run->info.unix_origin) < SECOND ? run->info.unix_origin : origin;
}

const struct hp_indexes *hp_event_add(struct hp_run *run, const struct hp_event_request *wanted)
{
    OWN_CODE;
    int_list *list = &run->results.index_list;
    struct event_request request = {
        .spec = wanted->spec,
        .name = wanted->name,
        .filter = wanted->filter,
        .programs = wanted->programs,
        .program_count = wanted->program_count,
        .sampling = {.period = wanted->period, .frequency = wanted->frequency},
        .from_script = true,
    };

    list->count = 0;
    if ((wanted->call_graph && sampling_parse_call_graph(&request.sampling, wanted->call_graph)) ||
        run->source->ops->add_event(run->source, &request, list))
        return NULL;
    run->results.indexes = (struct hp_indexes){list->items, (int32_t)list->count};
    return &run->results.indexes;
}

const char *hp_event_names(struct hp_run *run, const char *spec)
{
    OWN_CODE;
    AUTO_EVENT_ITEMS event_items items = {0};

    if (event_items_parse(&(struct event_request){.spec = spec}, &items))
        return NULL;
    run->results.text.size = 0;
    array_each (item, &items)
        buffer_printf(&run->results.text, "%s\n", item->chosen_name ?: item->base);
    return buffer_text(&run->results.text);
}

bool hp_event_needs_period(const char *spec)
{
    OWN_CODE;
    AUTO_EVENT_ITEMS event_items items = {0};
    bool has_occurrences = false;

    event_items_parse(&(struct event_request){.spec = spec}, &items);
    array_each (item, &items) {
        struct perf_event_attr attr = {0};

        if (item->kind != EVENT_GENERIC && item->kind != EVENT_OF_PMU)
            continue;
        if (!event_name_resolve(item->base, &attr) || !event_counts_occurrences(&attr))
            return false;
        has_occurrences = true;
    }
    return has_occurrences;
}

const struct hp_event_info *hp_real_event(struct hp_run *run, const char *name)
{
    OWN_CODE;
    tracepoint_list *found = &run->results.tracepoints;

    if (!strchr(name, ':') || strpbrk(name, "*?[") || tracepoints_find_named(name, found))
        return NULL;

    const struct tracepoint *tracepoint = found->items[found->count - 1];
    run->results.event = (struct hp_event_info){.fields = tracepoint->fields.items,
                                                .field_count = (int32_t)tracepoint->fields.count};
    return &run->results.event;
}

struct hp_machine *hp_machine(struct hp_run *run)
{
    OWN_CODE;
    return run->source->ops->machine(run->source);
}

const struct hp_event_info *hp_event_info(struct hp_run *run, int32_t index)
{
    OWN_CODE;
    if ((size_t)index >= run->events.list.count)
        return NULL;

    const struct event *event = run->events.list.items[index];
    const struct tracepoint *tracepoint = event->tracepoint;
    uint64_t layout = event->attr.sample_type;

    run->results.event = (struct hp_event_info){
        .name = event->name,
        .fields = tracepoint ? tracepoint->fields.items : NULL,
        .field_count = tracepoint ? (int32_t)tracepoint->fields.count : 0,
        .has_time = layout & PERF_SAMPLE_TIME,
        .has_ip = layout & PERF_SAMPLE_IP,
        .has_addr = layout & PERF_SAMPLE_ADDR,
        .has_period = (layout & PERF_SAMPLE_PERIOD) || !event->attr.freq,
        .has_cgroup = layout & PERF_SAMPLE_CGROUP,
        .is_hidden = event->is_hidden,
        .is_tracking = event->role == EVENT_TRACKING || event->is_tracking,
    };
    return &run->results.event;
}

bool hp_event_matches(struct hp_run *run, int32_t index, const char *pattern)
{
    OWN_CODE;
    return event_matches(run->events.list.items[index], pattern);
}

void hp_event_release(struct hp_run *run, int32_t index)
{
    OWN_CODE;
    if (run->source->ops->release_event)
        run->source->ops->release_event(run->source, index);
}

void hp_stop(struct hp_run *run, int32_t status)
{
    OWN_CODE;
    run->stop_status = run->stop_status ?: status;
    run->stream.stopped = true;
    pipeline_wake_to_stop(run);
}

void hp_pause(struct hp_run *run, bool paused)
{
    OWN_CODE;
    if (run->source->ops->pause)
        run->source->ops->pause(run->source, paused);
}

void hp_list_blocked(struct hp_run *run)
{
    OWN_CODE;
    run->has_listed_blocked = false;
}

void hp_commit(struct hp_run *run, int32_t end)
{
    OWN_CODE;
    batch_commit(run, end);
}

void hp_lose(struct hp_run *run, uint64_t count, const char *what, const char *why)
{
    OWN_CODE;
    pipeline_lose_in_bpf(run, count, what, why);
    /* A spec may look at stderr before the run ends. */
    if (run->source->ops->is_simulated)
        losses_tell_overdue(&run->losses, 0);
}

int hp_keep_last(struct hp_run *run, const char *window)
{
    OWN_CODE;
    struct extent extent;

    if (extent_parse(window, &extent))
        return -1;
    sink_keep_last(run->sink, extent);
    run->info.wants_file = true;
    return 0;
}

const char *hp_claim_flag(struct hp_run *run, const char *flag)
{
    OWN_CODE;
    struct shared_flags *flags = run->options->shared_flags;
    const char *word = NULL;

    return flags && shared_flags_claim(flags, flag, &word) ? NULL : word ?: "";
}

int hp_need_event_flags(struct hp_run *run)
{
    OWN_CODE;
    return run_release_flags(run, NEEDED_FOR_EVENTS);
}

bool hp_keeps_window(struct hp_run *run)
{
    OWN_CODE;
    return sink_keeps_window(run->sink);
}

const char *hp_snapshot(struct hp_run *run, const char *path)
{
    OWN_CODE;
    /* The default name comes from the command line, and is not for the script's own directory. */
    int directory = path ? -1 : directory_leave();
    const char *written = pipeline_snapshot(run, path);

    hp_directory_enter(directory);
    return written;
}
