#include "script/surface.h"

#include <stdio.h>
#include <string.h>

#include "base/arch.h"
#include "base/clock.h"
#include "base/embedded.h"
#include "base/log.h"
#include "base/own_code.h"
#include "script/engine.h"

struct hp_shared *hp_shared(struct hp_engine *engine)
{
    OWN_CODE;
    return &engine->shared;
}

const char *hp_failure(void)
{
    OWN_CODE;
    return failure_message();
}

void hp_fail(const char *message)
{
    OWN_CODE;
    fail("%s", message);
}

void hp_log(bool is_error, const char *message)
{
    OWN_CODE;
    log_line(is_error ? LOG_ERROR : LOG_NOTICE, "%s", message);
}

double hp_wall_clock(struct hp_engine *engine)
{
    OWN_CODE;
    return (double)(clock_now() - engine->shared.origin);
}

const struct hp_indexes *hp_event_add(struct hp_engine *engine,
                                      const struct hp_event_request *request)
{
    OWN_CODE;
    int_list *list = &engine->results.index_list;

    list->count = 0;
    if (engine->host.add_event && engine->host.add_event(engine->host.context, request, list))
        return NULL;
    engine->results.indexes = (struct hp_indexes){list->items, (int32_t)list->count};
    return &engine->results.indexes;
}

const struct hp_event_info *hp_event_info(struct hp_engine *engine, int32_t index)
{
    OWN_CODE;
    if ((size_t)index >= engine->events->list.count)
        return NULL;

    const struct event *event = engine->events->list.items[index];
    const struct tracepoint *tracepoint = event->tracepoint;
    uint64_t layout = event->attr.sample_type;

    engine->results.event = (struct hp_event_info){
        .name = event->name,
        .fields = tracepoint ? tracepoint->fields.items : NULL,
        .field_count = tracepoint ? (int32_t)tracepoint->fields.count : 0,
        .has_time = layout & PERF_SAMPLE_TIME,
        .has_ip = layout & PERF_SAMPLE_IP,
        .has_addr = layout & PERF_SAMPLE_ADDR,
        .has_period = (layout & PERF_SAMPLE_PERIOD) || !event->attr.freq,
        .is_recorded = event->role == EVENT_RECORDED,
        .is_tracking = event->role == EVENT_TRACKING,
    };
    return &engine->results.event;
}

bool hp_event_matches(struct hp_engine *engine, int32_t index, const char *pattern)
{
    OWN_CODE;
    return event_matches(engine->events->list.items[index], pattern);
}

void hp_event_release(struct hp_engine *engine, int32_t index)
{
    OWN_CODE;
    if (engine->host.release_event)
        engine->host.release_event(engine->host.context, index);
}

const struct hp_frame *hp_locate(struct hp_engine *engine, uint64_t address, int32_t pid,
                                 bool kernel)
{
    OWN_CODE;
    struct location location =
        engine_locate(engine, address, pid, kernel, !engine->shared.dispatching);

    engine->results.frame = symbolizer_name(engine->symbolizer, &location);
    return &engine->results.frame;
}

static const struct hp_frames *name_all(struct hp_engine *engine, const location_list *locations)
{
    typeof(engine->results.frame_list) *list = &engine->results.frame_list;

    if (!locations)
        return NULL;
    list->count = 0;
    array_each (location, locations)
        array_push(list, symbolizer_name(engine->symbolizer, location));
    engine->results.frames = (struct hp_frames){list->items, (int32_t)list->count};
    return &engine->results.frames;
}

/* The program that the process ran before its last exec, if only that one has the leaf mapped. */
static const struct space *earlier_space(struct hp_engine *engine, uint64_t leaf, int pid)
{
    const struct space *space = tasks_space(engine->tasks, pid);

    if (!space || !space_find(space->before_exec, leaf))
        return NULL;
    return engine_locate(engine, leaf, pid, false, true).dso ? NULL : space->before_exec;
}

const struct hp_frames *hp_locate_stack(struct hp_engine *engine, const uint64_t *addresses,
                                        int32_t count, int32_t pid)
{
    OWN_CODE;
    location_list locations = {0};
    const struct space *earlier = count ? earlier_space(engine, addresses[0], pid) : NULL;

    for (int i = 0; i < count; i++) {
        struct location location =
            earlier ? location_in(earlier, addresses[i], false)
                    : engine_locate(engine, addresses[i], pid, (int64_t)addresses[i] < 0, true);

        location.is_return_address = i > 0;
        array_push(&locations, location);
    }

    const struct hp_frames *frames = name_all(engine, &locations);
    array_free(&locations);
    return frames;
}

const struct hp_frames *hp_sample_stack(struct hp_engine *engine, const struct hp_sample *sample)
{
    OWN_CODE;
    return name_all(engine, stacks_walk(engine->stacks, sample));
}

const struct hp_frames *hp_stack(struct hp_engine *engine, uint32_t id)
{
    OWN_CODE;
    return name_all(engine, stacks_get(engine->stacks, id));
}

uint32_t hp_sample_stack_id(struct hp_engine *engine, const struct hp_sample *sample)
{
    OWN_CODE;
    const struct hp_shared *shared = &engine->shared;

    if (shared->cursor % STACKS_PREFETCHED == 0)
        stacks_prefetch(engine->stacks, shared->samples + shared->cursor,
                        MIN(shared->count - shared->cursor, STACKS_PREFETCHED));
    return stacks_intern(engine->stacks, sample);
}

bool hp_is_kernel_address(struct hp_engine *engine, uint64_t address)
{
    OWN_CODE;
    const struct mapping *mapping = space_find(engine->tasks->kernel, address);

    /* A 32-bit kernel is told by its mapping, unless perf had to let that start at zero. */
    return (int64_t)address < 0 || (mapping && mapping->start > 0);
}

const char *hp_comm(struct hp_engine *engine, int32_t tid)
{
    OWN_CODE;
    const struct task *task = tasks_find(engine->tasks, tid);

    return task && task->named ? task->comm : NULL;
}

void hp_print_to(struct hp_engine *engine, int32_t client)
{
    OWN_CODE;
    fflush(stdout);
    engine->listener = client;
}

const char *hp_real_path(struct hp_engine *engine, const char *path)
{
    OWN_CODE;
    free(engine->results.path);
    engine->results.path = realpath(path, NULL);
    return engine->results.path;
}

void hp_stop(struct hp_engine *engine, int32_t status)
{
    OWN_CODE;
    struct hp_shared *shared = &engine->shared;

    shared->stop_status = shared->stop_status ?: status;
    shared->stopped = true;
    engine_interrupt(engine);
    if (engine->host.stop)
        engine->host.stop(engine->host.context);
}

void hp_pause(struct hp_engine *engine, bool paused)
{
    OWN_CODE;
    if (engine->host.pause)
        engine->host.pause(engine->host.context, paused);
}

void hp_settle(struct hp_engine *engine, int32_t end)
{
    OWN_CODE;
    engine->downstream.settle(engine->downstream.context, end);
}

int hp_keep_last(struct hp_engine *engine, const char *window)
{
    OWN_CODE;
    const struct downstream *downstream = &engine->downstream;

    return downstream->keep_last ? downstream->keep_last(downstream->context, window) : 0;
}

bool hp_keeps_window(struct hp_engine *engine)
{
    OWN_CODE;
    return engine->downstream.keeps_window &&
           engine->downstream.keeps_window(engine->downstream.context);
}

const char *hp_snapshot(struct hp_engine *engine, const char *path)
{
    OWN_CODE;
    return engine->downstream.snapshot(engine->downstream.context, path);
}

void hp_end_scripting(struct hp_engine *engine, const char *cause)
{
    OWN_CODE;
    fail("%s", cause);
    engine_end_scripting(engine);
    engine_interrupt(engine);
}

int32_t hp_text_length(const void *text, int32_t size)
{
    OWN_CODE;
    return (int32_t)strnlen(text, size);
}

const char *hp_syscall_name(struct hp_engine *engine, int32_t number)
{
    OWN_CODE;
    return arch_syscall_name(engine->sources.arch, number);
}

const char *hp_errno_name(int32_t number)
{
    OWN_CODE;
    return number > 0 ? strerrorname_np(number) : NULL;
}

const char *hp_embedded_text(const char *name)
{
    OWN_CODE;
    const struct embedded_file *file = embedded_find(name);

    return file ? file->bytes : NULL;
}
