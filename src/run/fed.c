/* The source of a run that has neither a kernel nor a file: it gets what a spec makes up. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/files.h"
#include "base/own_code.h"
#include "bpf/filter_events.h"
#include "run/pipeline.h"
#include "stream/encode.h"

#define USUAL_EVENT "cpu-clock"
#define EVERY_SAMPLE_HAS                                                                  \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_CPU | PERF_SAMPLE_CALLCHAIN | \
     PERF_SAMPLE_RAW)

struct fed {
    struct source source;
    struct hp_fed request;
    int channel;
    int target_pid;
    bool has_loaded;
    struct buffer records;
};

static struct event *new_event(struct hp_run *run, const char *name, uint64_t members)
{
    struct perf_event_attr attr = {
        .sample_type = EVERY_SAMPLE_HAS | members, .freq = true, .sample_id_all = true};
    struct event *event = event_set_add(&run->events, name, &attr);

    event_set_add_id(&run->events, event, event->index + 1);
    return event;
}

/* No name is looked up, so a glob stays one hidden event, which stands for all that it matches. */
static int declare(struct fed *fed, const char *name, bool is_glob)
{
    struct hp_run *run = fed->source.run;

    array_each (known, &run->events.list) {
        if (!fed->has_loaded && strcmp((*known)->name, name) == 0)
            return (*known)->index;
    }

    struct event *event = new_event(run, name, 0);
    event->role = fed->has_loaded ? EVENT_HOOKS_ONLY : EVENT_RECORDED;
    event->is_hidden = is_glob;
    return event->index;
}

static int add_event(struct source *source, const struct event_request *request, int_list *indexes)
{
    struct fed *fed = (struct fed *)source;
    AUTO_EVENT_ITEMS event_items items = {0};

    if (strcmp(request->spec, DEFAULT_EVENTS) == 0) {
        array_push(indexes, declare(fed, "*", true));
        array_push(indexes, declare(fed, USUAL_EVENT, false));
        return 0;
    }
    if (filter_events_parse(source->run->info.bpf, request, &items))
        return -1;
    array_each (item, &items) {
        bool is_glob = strpbrk(item->base, "*?[");
        int index = declare(fed, is_glob ? item->base : event_item_name(item), is_glob);

        array_push(indexes, index);
        if (item->kind == EVENT_PROBE)
            event_add_spelling(source->run->events.list.items[index], item->text);
    }
    return 0;
}

/* Answers the spec until it asks for that step or a later one, or lets go of the run. */
static void serve_until(struct fed *fed, enum hp_fed_step wanted)
{
    struct hp_run *run = fed->source.run;
    struct hp_fed *request = &fed->request;

    do {
        request->step = HP_FED_NONE;
        if (fed->channel < 0 || !engine_answer_spec(run->engine)) {
            /* The life cycle runs out, but a script that is left behind must write no report. */
            engine_end_scripting(run->engine);
            close_indirect(&fed->channel);
            request->step = HP_FED_FINISH;
        }
        if (request->step != HP_FED_FIRE)
            continue;
        if (request->point == HP_POINT_TEST)
            pipeline_fire_test(run);
        else if (request->point == HP_POINT_LOST)
            pipeline_add_loss(run, request->argument);
        else
            pipeline_fire(run, request->point, request->argument);
        pipeline_announce_files(run);
    } while (request->step < (int)wanted);
}

static int open_source(struct source *source)
{
    struct fed *fed = (struct fed *)source;

    source->run->info.bpf = bpf_session_new(NULL);
    source->run->info.target_pid = fed->target_pid;
    return fed->channel < 0 ? 0 : engine_prepare_spec(source->run->engine);
}

static int prepare(struct source *source)
{
    struct fed *fed = (struct fed *)source;

    if (!source->run->events.list.count && !bpf_session_has_programs(source->run->info.bpf) &&
        !engine_has_kernel_hooks(source->run->engine))
        declare(fed, USUAL_EVENT, false);
    fed->has_loaded = true;
    if (fed->channel >= 0)
        serve_until(fed, HP_FED_START);
    return 0;
}

static int begin(struct source *source)
{
    const struct hp_fed *request = hp_fed(source->run);

    source->run->info.live = request->live;
    source->run->info.output = request->output;
    source->run->stream.origin = request->origin;
    source->run->info.unix_origin = request->date;
    return 0;
}

static const struct features *start(struct source *source)
{
    hp_fed(source->run)->has_started = true;
    return &no_features;
}

static struct chunk *next(struct source *source)
{
    struct fed *fed = (struct fed *)source;
    const struct hp_fed *request = &fed->request;

    serve_until(fed, HP_FED_ADVANCE);

    struct chunk *chunk = chunk_from(fed->records.bytes, fed->records.size);
    chunk->horizon =
        request->step == HP_FED_FINISH ? TIME_NEVER : request->origin + (uint64_t)request->time;
    buffer_truncate(&fed->records, 0);
    return chunk;
}

static int end(struct source *source, bool is_malformed, uint64_t *end_time)
{
    *end_time = stream_time(&source->run->stream);
    return is_malformed ? -1 : 0;
}

/* A script may have stopped the run in `record_start`. The spec still says when it finishes. */
static int conclude(struct source *source)
{
    struct fed *fed = (struct fed *)source;

    fed->request.has_started = true;
    if (fed->request.step != HP_FED_FINISH)
        serve_until(fed, HP_FED_FINISH);
    source->run->info.output = fed->request.output;
    source->run->info.exit_status = fed->request.exit_status;
    return 0;
}

/* The spec can still look at faults, actions and maps. */
static void close_source(struct source *source)
{
    struct fed *fed = (struct fed *)source;

    while (fed->has_loaded && fed->channel >= 0)
        serve_until(fed, HP_FED_FINISH);
}

static void free_source(struct source *source)
{
    struct fed *fed = (struct fed *)source;

    close_indirect(&fed->channel);
    buffer_free(&fed->records);
    free(fed);
}

struct source *fed_source_new(int channel, int target_pid)
{
    static const struct source_ops ops = {
        .is_simulated = true,
        .open = open_source,
        .prepare = prepare,
        .begin = begin,
        .start = start,
        .next = next,
        .end = end,
        .conclude = conclude,
        .close = close_source,
        .free = free_source,
        .add_event = add_event,
    };
    struct fed *fed = xzalloc(sizeof(*fed));

    *fed = (struct fed){.source.ops = &ops, .channel = channel, .target_pid = target_pid};
    return &fed->source;
}

int hp_fed_wait(struct hp_run *run)
{
    OWN_CODE;
    TEMP_FAILURE_RETRY(
        poll(&(struct pollfd){((struct fed *)run->source)->channel, POLLIN, 0}, 1, -1));
    return ((struct fed *)run->source)->channel;
}

struct hp_fed *hp_fed(struct hp_run *run)
{
    OWN_CODE;
    return &((struct fed *)run->source)->request;
}

static void copy_spellings(struct event *to, const struct event *from)
{
    array_each (spelling, &from->spellings)
        event_add_spelling(to, *spelling);
}

int32_t hp_fed_add_event(struct hp_run *run, const char *name)
{
    OWN_CODE;
    struct event *event = new_event(run, name, 0);

    array_each (declared, &run->events.list) {
        if (*declared != event && event_matches(event, (*declared)->name))
            copy_spellings(event, *declared);
    }
    return event->index;
}

int32_t hp_fed_add_layout(struct hp_run *run, int32_t index, const struct hp_event_info *layout)
{
    OWN_CODE;
    const struct event *event = run->events.list.items[index];
    struct event *twin = new_event(
        run, event->name,
        layout->has_time * PERF_SAMPLE_TIME | layout->has_ip * PERF_SAMPLE_IP |
            layout->has_addr * PERF_SAMPLE_ADDR | layout->has_period * PERF_SAMPLE_PERIOD |
            layout->has_cgroup * PERF_SAMPLE_CGROUP);

    copy_spellings(twin, event);
    twin->role = event->role;
    twin->is_hidden = true;
    twin->tracepoint = xzalloc(sizeof(*twin->tracepoint));
    for (int i = 0; i < layout->field_count; i++) {
        array_push(&twin->tracepoint->fields, layout->fields[i]);
        twin->tracepoint->fields.items[i].name = xstrdup(layout->fields[i].name);
    }
    return twin->index;
}

void hp_fed_hide_events(struct hp_run *run)
{
    OWN_CODE;
    array_each (event, &run->events.list)
        (*event)->is_hidden = true;
}

void hp_fed_add_frames(struct hp_run *run, const struct hp_frames *frames, uint32_t stack_id)
{
    OWN_CODE;
    name_table_add_frames(&run->naming->given, frames, stack_id);
}

void hp_fed_add_hook_stack(struct hp_run *run, uint64_t id, uint64_t final_id, uint32_t stack_id)
{
    OWN_CODE;
    naming_add_hook_id(run->naming, id, final_id, stack_id);
}

void hp_fed_add_cgroup(struct hp_run *run, uint64_t id, const char *path)
{
    OWN_CODE;
    if (!tasks_cgroup_path(run->tasks, id))
        table_put(&run->tasks->cgroups, id, xstrdup(path));
}

int hp_fed_add_sample(struct hp_run *run, const struct hp_sample *sample,
                      const struct hp_frame *leaf, const char *comm, uint32_t stack_id)
{
    OWN_CODE;
    struct name_table *names = &run->naming->given;

    name_table_add_leaf(names, sample->pid, *leaf);
    names->comm = string_pool_intern(&names->strings, comm);
    names->stack_id = stack_id;
    return encode_sample(&((struct fed *)run->source)->records,
                         run->events.list.items[sample->event], sample);
}
