#include "bpf/session.h"

#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/own_code.h"
#include "base/text.h"
#include "bpf/base/diagnose.h"
#include "bpf/base/features.h"
#include "bpf/buffers/poller.h"
#include "bpf/compile/compile.h"
#include "bpf/load/carrier.h"
#include "bpf/load/object.h"
#include "bpf/load/relay.h"
#include "bpf/load/riders.h"
#include "bpf/load/tracker.h"
#include "bpf/load/trial.h"

#define SKIPS_PERIOD (SECOND / 2) /* counting them takes a system call or more for each program */

struct hp_bpf {
    const struct target *target;
    struct tracker *tracker; /* NULL until an object calls hp_is_target() */
    struct machine *machine; /* NULL until there is a kernel hook */
    ARRAY(struct hp_object *) objects;
    relay_list relays;
    struct riders riders;
    struct skips skips;
    uint64_t skips_taken, skips_time;
    enum {
        BEFORE_START,
        RUNNING,
        ENDED
    } stage;
    bool has_begun; /* the point record_start has been reached */
    struct hp_poller *poller;
};

struct hp_bpf *bpf_session_new(const struct target *target)
{
    struct hp_bpf *session = xzalloc(sizeof(*session));

    session->target = target;
    session->poller = target ? poller_new() : NULL;
    return session;
}

void bpf_session_free(struct hp_bpf *session)
{
    if (!session)
        return;
    relays_free(&session->relays, &session->skips);
    array_each (object, &session->objects) {
        skips_forget(&session->skips, *object);
        object_free(*object);
    }
    array_free(&session->objects);
    riders_free(&session->riders);
    machine_free(session->machine);
    poller_free(session->poller);
    tracker_free(session->tracker);
    diagnose_end();
    free(session);
}

bool bpf_session_has_programs(const struct hp_bpf *session)
{
    return session->objects.count || session->riders.have_started ||
           (session->machine && session->machine->sites.count);
}

bool bpf_session_has_objects(const struct hp_bpf *session)
{
    return session->objects.count > 0;
}

struct hp_poller *bpf_session_poller(const struct hp_bpf *session)
{
    return session->poller;
}

int bpf_session_begin(struct hp_bpf *session)
{
    session->has_begun = true;
    array_each (object, &session->objects) {
        if (perfhooks_run_start((*object)->bpf))
            return fail_within("%s", (*object)->name);
    }
    return 0;
}

void bpf_session_conclude(struct hp_bpf *session, const struct perfhook_result *result)
{
    array_each (object, &session->objects) {
        if (perfhooks_run_end((*object)->bpf, result))
            log_error("%s: %s", (*object)->name, failure_message());
    }
}

uint64_t bpf_session_take_skips(struct hp_bpf *session)
{
    uint64_t before = session->skips_taken;

    if (session->stage == BEFORE_START)
        return 0;
    if (session->stage == ENDED || clock_now() > session->skips_time + SKIPS_PERIOD) {
        session->skips_taken = skips_count(&session->skips);
        session->skips_time = clock_now();
    }
    return session->skips_taken - before;
}

static int need_tracker(struct hp_bpf *session)
{
    if (session->tracker)
        return 0;

    struct tracker *tracker = tracker_new(session->target);
    if (!tracker || (session->stage == RUNNING && tracker_start(tracker, true))) {
        tracker_free(tracker);
        return -1;
    }
    session->skips.tracker = session->tracker = tracker;
    return 0;
}

/* A program on several tracepoints has one count in the kernel, but a witness for each. */
static int watch_program(struct hp_bpf *session, struct hp_object *object,
                         const struct program *program)
{
    int fd = bpf_program__fd(program->bpf);

    if (bpf_features()->counts_skips ||
        bpf_program__type(program->bpf) != BPF_PROG_TYPE_TRACEPOINT) {
        skips_watch_program(&session->skips, object, fd);
        return 0;
    }
    array_each (event, &program->events) {
        if (need_tracker(session) ||
            skips_watch_tracepoint(&session->skips, object, event->tracepoint, fd,
                                   !object->asks_for_target && !object->keeps_to_target))
            return -1;
    }
    return 0;
}

static int attach(struct hp_bpf *session, struct hp_object *object, bool late)
{
    if (object_attach(object, session->target, late))
        return -1;
    array_each (program, &object->programs) {
        if (bpf_program__autoload(program->bpf) && watch_program(session, object, program))
            return -1;
    }
    return 0;
}

int bpf_session_attach(struct hp_bpf *session)
{
    session->stage = RUNNING;
    if (!session->target)
        return 0;
    /* Hooks are on their events already, but would have done nothing in the runs skipped so far. */
    bpf_session_take_skips(session);
    if (session->machine)
        session->machine->has_started = true;
    if (session->tracker && tracker_start(session->tracker, false))
        return -1;
    array_each (object, &session->objects) {
        if (attach(session, *object, false))
            return -1;
    }
    return 0;
}

void bpf_session_follow_files(struct hp_bpf *session)
{
    array_each (object, &session->objects) {
        array_each (program, &(*object)->programs) {
            if (session->stage == RUNNING && (*object)->attachments.links.count)
                attach_to_new_files(&(*object)->attachments, program, session->target->files);
        }
    }
}

sampler_list bpf_session_waiting_carriers(const struct hp_bpf *session)
{
    return session->machine ? machine_waiting_carriers(session->machine) : (sampler_list){0};
}

void bpf_session_detach(struct hp_bpf *session)
{
    session->stage = ENDED;
    if (session->tracker)
        tracker_stop(session->tracker);
    relays_free(&session->relays, &session->skips);
    array_each (object, &session->objects) {
        skips_forget(&session->skips, *object);
        object_detach(*object);
    }
    if (session->machine)
        machine_detach(session->machine);
}

int bpf_session_add_rider(struct hp_bpf *session, enum hp_rider_kind kind,
                          const struct sampler *sampler)
{
    return riders_add(&session->riders, kind, sampler);
}

uint64_t bpf_session_rider_skips(const struct hp_bpf *session)
{
    return riders_count_skips(&session->riders);
}

int32_t hp_rider_type(int32_t kind)
{
    return riders_program_type(kind);
}

bool hp_rider_is_used(const struct hp_bpf *session, int32_t kind)
{
    return session->riders.slots[kind] != 0;
}

int hp_rider_start(struct hp_bpf *session, int32_t kind, int32_t program)
{
    OWN_CODE;
    return riders_start(&session->riders, kind, program);
}

struct hp_object *hp_bpf_open(struct hp_bpf *session, const char *directory, const char *path,
                              const char **cflags, int cflag_count)
{
    OWN_CODE;
    AUTO_FREE char *full_path = path_from(directory, path);
    AUTO_BUFFER struct buffer image = {0};
    struct compilation source = {directory, path, cflags, cflag_count};

    if (file_read(full_path, &image) || (ends_with(path, ".c") && compile(&source, &image)))
        return NULL;

    struct hp_object *object = object_open(path, image.bytes, image.size);
    if (object)
        array_push(&session->objects, object);
    return object;
}

struct machine *bpf_session_machine(struct hp_bpf *session, struct call_ring *ring,
                                    size_t ring_size)
{
    if (session->machine)
        return session->machine;
    if (need_tracker(session)) {
        diagnose_permission();
        return NULL;
    }
    session->machine = machine_new(session->target, tracker_maps(session->tracker), &session->skips,
                                   ring, ring_size);
    if (session->machine) {
        session->machine->has_started = session->stage != BEFORE_START;
        session->machine->has_ended = session->stage == ENDED;
    }
    return session->machine;
}

static int prepare_filter(struct hp_bpf *session, struct hp_object *object)
{
    array_each (program, &object->programs) {
        if (!program->wrapper.only_for)
            continue;
        if (need_tracker(session))
            return -1;
        object->filter_maps = tracker_maps(session->tracker);
    }
    return 0;
}

static int load(struct hp_bpf *session, struct hp_object *object)
{
    if (!session->target)
        return object_load_in_memory(object);
    if (object_prepare(object, session->target->files) || prepare_filter(session, object))
        return -1;
    if (object->asks_for_target &&
        (need_tracker(session) || tracker_share(session->tracker, object)))
        return -1;
    return object_load(object);
}

int hp_bpf_load(struct hp_bpf *session, struct hp_object *object)
{
    OWN_CODE;
    if (load(session, object) || (session->has_begun && perfhooks_run_start(object->bpf)))
        return fail_within("cannot load %s", object->name);
    return session->target && session->stage == RUNNING ? attach(session, object, true) : 0;
}

void hp_bpf_close(struct hp_bpf *session, struct hp_object *object)
{
    OWN_CODE;
    array_remove(&session->objects, object);
    skips_forget(&session->skips, object);
    object_free(object);
}

struct hp_object *bpf_session_load_filter(struct hp_bpf *session, const char *path)
{
    AUTO_FREE char *here = realpath(".", NULL);
    struct hp_object *object = hp_bpf_open(session, here ?: ".", path, NULL, 0);

    if (!object)
        return NULL;
    object->is_filter = true;
    if (hp_bpf_load(session, object) == 0)
        return object;
    hp_bpf_close(session, object);
    return NULL;
}

/*
 * The kernel checks what a program reads against the event's fields only when it attaches one,
 * which a relay does not do. Until the start, a filter keeps all samples and does nothing.
 */
static int try_on_tracepoints(const struct hp_bpf *session, const event_specs *specs, size_t first)
{
    for (size_t i = first; i < specs->count && session->stage == BEFORE_START; i++) {
        const struct event_spec *spec = &specs->items[i];

        /* A glob could take minutes. */
        if (!spec->tracepoint || (i > first && spec->program_fd == spec[-1].program_fd))
            continue;

        AUTO_CLOSE int carrier = carrier_open(spec->tracepoint, session->target, spec->program_fd);
        if (carrier < 0)
            return -1;
    }
    return 0;
}

static int load_filter(void *session, const char *path, event_specs *specs)
{
    struct hp_object *object = bpf_session_load_filter(session, path);
    size_t first = specs->count;
    int result =
        object ? object_take_events(object, specs) ?: try_on_tracepoints(session, specs, first)
               : -1;

    if (object && result)
        hp_bpf_close(session, object);
    return result;
}

static int connect_relay(void *context, const struct relay_request *request,
                         struct relay_port *port)
{
    struct hp_bpf *session = context;

    return need_tracker(session)
               ?: relays_connect(&session->relays, &session->skips, session->target, request, port);
}

struct filter_loader bpf_session_filter_loader(struct hp_bpf *session)
{
    return (struct filter_loader){session, load_filter, connect_relay};
}

struct hp_object *hp_bpf_filter(const struct hp_bpf *session, uint32_t index)
{
    OWN_CODE;
    array_each (object, &session->objects) {
        if ((*object)->is_filter && index-- == 0)
            return *object;
    }
    return NULL;
}

int hp_bpf_try_target(const struct hp_bpf *session, const char *target)
{
    OWN_CODE;
    return session->target ? trial_attach(target, session->target->files) : 0;
}
