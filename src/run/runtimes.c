#include "run/runtimes.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/own_code.h"
#include "base/privileges.h"
#include "probe/forecast.h"
#include "run/state.h"
#include "stream/encode.h"
#include "symbols/interleave.h"

/* How long a process may take from mapping a runtime to setting it up. */
#define LONGEST_POSTPONING (5 * SECOND)
#define LONGEST_EXEC (500 * MILLISECOND)
/* Many scripts end within that, and a command that leads to one takes less than the other. */
#define YOUTH (1500 * MILLISECOND)
#define COMMAND_START (300 * MILLISECOND)

/* A runtime's file in one process. */
struct attachment {
    uint32_t number; /* zero if no module has taken it */
    int pid;
    uint64_t key;
    struct mapping mapping;
    uint64_t noted_time;
    bool is_new; /* it was mapped during the run */
    bool is_only_read;
    bool walks, steps;
};

typedef ARRAY(struct attachment) attachment_list;

struct runtimes {
    struct hp_run *run;
    uint64_t alert_end;
    uint64_t own_key;               /* also that of a command before its exec */
    uint32_t own_modules;           /* how many scripts had added when it last started over */
    struct table unwanted;          /* the dsos that no module is for, by their indexes */
    attachment_list waiting;        /* for Lua to be told of them */
    struct table by_pid;            /* of attachment_list */
    ARRAY(const struct dso *) dsos; /* by the number of an attachment, less one */
    ARRAY(uint64_t) stepped_keys;   /* of processes, until they are taken */

    /* While Lua is being called. */
    struct attachment *present;
    struct hp_file_symbol symbol;
    struct buffer *out;
};

static attachment_list *attachments_of(const struct runtimes *runtimes, int pid)
{
    return table_get(&runtimes->by_pid, pid);
}

static bool is_in(const struct attachment *attachment, const struct space *space)
{
    const struct mapping *mapping = space_find(space, attachment->mapping.start);

    return mapping && mapping->dso == attachment->mapping.dso;
}

static const struct attachment *find_stepper(const struct runtimes *runtimes,
                                             const struct space *space)
{
    const attachment_list *list = space ? attachments_of(runtimes, space->process.pid) : NULL;

    for (size_t i = list ? list->count : 0; i-- > 0;) {
        if (list->items[i].steps && is_in(&list->items[i], space))
            return &list->items[i];
    }
    return NULL;
}

static bool has_stepper(void *runtimes, const struct space *space)
{
    return find_stepper(runtimes, space);
}

static bool stepper_names(void *runtimes, const struct space *space)
{
    return !find_stepper(runtimes, space)->walks;
}

/* One entry into Lua, which costs far more than a step, serves for a whole run of frames. */
struct steps {
    struct stepping *stepping;
    const struct mapping *code; /* where the last frame was, once there has been one */
    size_t frames_size;         /* before the present one */
    enum hp_step_outcome outcome;
};

static bool is_generated(struct steps *steps, uint64_t pc)
{
    if (!steps->code || pc < steps->code->start || pc >= steps->code->end)
        steps->code = space_find(steps->stepping->space, pc);
    return steps->code && steps->code->dso && steps->code->dso->anonymous;
}

bool hp_step_finish(struct hp_step *step)
{
    struct steps *steps = step->context;
    const struct stepping *stepping = steps->stepping;
    struct thread_state *thread = stepping->thread;
    const struct arch_registers *arch = thread->arch;
    uint64_t *registers = thread->registers, sp = registers[arch->sp];

    /* The unwinder will come to a later frame that leads nowhere, and ask again. */
    if (step->outcome != HP_STEP_TAKEN && steps->code) {
        buffer_truncate(stepping->frames, steps->frames_size);
        return false;
    }
    steps->outcome = step->outcome;
    if (step->outcome != HP_STEP_TAKEN)
        return false;
    registers[arch->pc] = step->pc &= arch->code_mask;
    registers[arch->sp] = step->sp;
    registers[arch->fp] = step->fp;
    step->is_in_call = true;
    steps->frames_size = stepping->frames->size;
    return stepping->may_go_on && step->sp > sp &&
           step->sp - thread->stack_start < thread->stack_size && is_generated(steps, step->pc);
}

static enum hp_step_outcome step(void *context, struct stepping *stepping)
{
    struct runtimes *runtimes = context;
    const struct attachment *attachment = find_stepper(runtimes, stepping->space);
    const struct arch_registers *arch = stepping->thread->arch;
    const uint64_t *registers = stepping->thread->registers;
    struct steps steps = {stepping, .frames_size = stepping->frames->size};

    if (!attachment)
        return HP_STEP_DECLINED;

    struct hp_step own = {attachment->pid,      attachment->number,
                          registers[arch->pc],  registers[arch->sp],
                          registers[arch->fp],  arch->link ? registers[arch->link] : 0,
                          stepping->is_in_call, .context = &steps};
    runtimes->out = stepping->frames;
    engine_call_runtime(runtimes->run->engine, "step_runtime", &own);
    runtimes->out = NULL;
    return steps.outcome;
}

struct runtimes *runtimes_new(struct hp_run *run)
{
    struct runtimes *runtimes = xzalloc(sizeof(*runtimes));

    runtimes->run = run;
    runtimes->own_key = hp_process_key(getpid());
    runtimes->own_modules = engine_own_runtimes(run->engine);
    symbolizer_set_stepper(run->naming->symbolizer,
                           (struct stepper){runtimes, has_stepper, stepper_names, step});
    return runtimes;
}

void runtimes_free(struct runtimes *runtimes)
{
    if (!runtimes)
        return;
    table_each (slot, &runtimes->by_pid)
        array_free((attachment_list *)slot->value);
    table_free_values(&runtimes->by_pid);
    table_free(&runtimes->unwanted);
    array_free(&runtimes->waiting);
    array_free(&runtimes->dsos);
    array_free(&runtimes->stepped_keys);
    free(runtimes);
}

/* A file may have several mappings of code, at their distances in the file. */
static struct attachment *find_equal(const struct runtimes *runtimes,
                                     const struct attachment *attachment)
{
    const attachment_list *list = attachments_of(runtimes, attachment->pid);
    const struct mapping *mapping = &attachment->mapping;

    for (size_t i = 0; list && i < list->count; i++) {
        struct attachment *known = &list->items[i];

        if (known->key == attachment->key && known->mapping.dso == mapping->dso &&
            known->mapping.start - known->mapping.offset == mapping->start - mapping->offset)
            return known;
    }
    return NULL;
}

/* Most runs meet no runtime, and need not start Lua to find that out. */
static bool may_be_wanted(const struct runtimes *runtimes, const char *path)
{
    return engine_own_runtimes(runtimes->run->engine) || hp_shipped_runtime(basename(path), 0);
}

static void note_mapping(struct runtimes *runtimes, int pid, const struct mapping *mapping,
                         bool is_new)
{
    const struct dso *dso = mapping->dso;

    if (dso->anonymous || dso->kernel || table_get(&runtimes->unwanted, dso->index))
        return;
    if (may_be_wanted(runtimes, dso->path))
        array_push(&runtimes->waiting, (struct attachment){.pid = pid,
                                                           .mapping = *mapping,
                                                           .noted_time = clock_now(),
                                                           .is_new = is_new});
    else
        table_put(&runtimes->unwanted, dso->index, (void *)dso);
}

static void keep(struct runtimes *runtimes, struct attachment attachment)
{
    struct attachment *known = find_equal(runtimes, &attachment);

    if (!attachments_of(runtimes, attachment.pid))
        table_put(&runtimes->by_pid, attachment.pid, xzalloc(sizeof(attachment_list)));
    if (known)
        *known = attachment;
    else
        array_push(attachments_of(runtimes, attachment.pid), attachment);
}

static void offer(struct runtimes *runtimes, struct attachment *attachment)
{
    const struct dso *dso = attachment->mapping.dso;
    const struct hp_mapped_file file = {dso->path, attachment->pid, attachment->key,
                                        .is_only_read = attachment->is_only_read};
    size_t postponed = runtimes->waiting.count;

    runtimes->run->info.memory_age++;
    runtimes->present = attachment;
    if (!engine_call_runtime(runtimes->run->engine, "attach_runtime", &file))
        table_put(&runtimes->unwanted, dso->index, (void *)dso);
    else if (runtimes->waiting.count == postponed)
        keep(runtimes, *attachment);
    runtimes->present = NULL;
}

static void offer_all(struct runtimes *runtimes, bool is_only_read)
{
    AUTO_ARRAY attachment_list batch = runtimes->waiting;

    runtimes->waiting = (attachment_list){0};
    array_each (attachment, &batch) {
        if (table_get(&runtimes->unwanted, attachment->mapping.dso->index))
            continue;
        attachment->key = hp_process_key(attachment->pid);
        attachment->is_only_read = is_only_read;
        /* Else each run on the whole system would meet a runtime: that of its own scripts. */
        if (attachment->key == runtimes->own_key)
            continue;

        const struct attachment *known = find_equal(runtimes, attachment);
        if (attachment->key && (!known || (known->is_only_read && !is_only_read)))
            offer(runtimes, attachment);
        else if (!attachment->key && attachment->is_new &&
                 clock_now() < attachment->noted_time + LONGEST_EXEC)
            array_push(&runtimes->waiting, *attachment);
    }
}

void runtimes_start_over(struct runtimes *runtimes)
{
    const struct hp_run *run = runtimes->run;
    AUTO_BUFFER struct buffer records = {0};

    runtimes->own_modules = engine_own_runtimes(run->engine);
    table_free(&runtimes->unwanted);
    table_each (slot, &runtimes->by_pid)
        ((attachment_list *)slot->value)->count = 0;
    restate_tasks(&(struct encoder){.out = &records, .event = &(struct event){0}}, run->tasks);
    runtimes_note_records(runtimes, records.bytes, records.size, false);
}

/* Within a hook's call, no program can be loaded. */
void runtimes_attach(struct runtimes *runtimes)
{
    if (!runtimes || engine_is_in_lua(runtimes->run->engine))
        return;
    if (runtimes->own_modules != engine_own_runtimes(runtimes->run->engine))
        runtimes_start_over(runtimes);
    offer_all(runtimes, false);
}

void runtimes_meet(struct runtimes *runtimes, const void *records, size_t size)
{
    attachment_list others = runtimes->waiting;

    runtimes->waiting = (attachment_list){0};
    runtimes_note_records(runtimes, records, size, false);
    offer_all(runtimes, true);
    array_free(&runtimes->waiting);
    runtimes->waiting = others;
}

bool runtimes_expect(struct runtimes *runtimes, char **command)
{
    AUTO_STRINGS string_list paths = forecast_files(command);
    bool is_expected = false;

    array_each (path, &paths) {
        AUTO_FREE char *real = realpath(*path, NULL);
        const struct hp_mapped_file file = {real ?: *path, .is_forecast = true};

        if (may_be_wanted(runtimes, file.path))
            is_expected |= engine_call_runtime(runtimes->run->engine, "attach_runtime", &file);
    }
    return is_expected;
}

void runtimes_note_launch(struct runtimes *runtimes)
{
    if (runtimes)
        runtimes->alert_end = clock_now() + COMMAND_START;
}

bool runtimes_are_alert(const struct runtimes *runtimes)
{
    return runtimes && (runtimes->waiting.count || clock_now() < runtimes->alert_end);
}

bool runtimes_have_young_stepper(const struct runtimes *runtimes, int pid)
{
    const attachment_list *list = attachments_of(runtimes, pid);

    for (size_t i = 0; list && i < list->count; i++) {
        const struct attachment *attachment = &list->items[i];

        if (attachment->steps && attachment->is_new && clock_now() < attachment->noted_time + YOUTH)
            return true;
    }
    return false;
}

uint64_t runtimes_take_stepped_key(struct runtimes *runtimes)
{
    return runtimes && runtimes->stepped_keys.count
               ? runtimes->stepped_keys.items[--runtimes->stepped_keys.count]
               : 0;
}

void runtimes_forget(struct runtimes *runtimes, int pid)
{
    if (!runtimes)
        return;

    attachment_list *list = attachments_of(runtimes, pid);

    if (runtimes->dsos.count)
        engine_call_runtime(runtimes->run->engine, "forget_runtimes",
                            &(struct hp_walked){.pid = pid});
    if (list)
        array_free(list);
    free(list);
    table_remove(&runtimes->by_pid, pid);
}

static void note_fork(struct runtimes *runtimes, const struct task_record *fork)
{
    const attachment_list *list = attachments_of(runtimes, fork->ppid);

    if (fork->pid == fork->ppid)
        return;
    for (size_t i = 0; list && i < list->count; i++) {
        struct attachment inherited = list->items[i];

        inherited.pid = fork->pid;
        keep(runtimes, inherited);
    }
    /* A daemon's parent may end before anyone has looked at it. */
    for (size_t i = 0, count = runtimes->waiting.count; i < count; i++) {
        struct attachment inherited = runtimes->waiting.items[i];

        if (inherited.pid == fork->ppid) {
            inherited.pid = fork->pid;
            array_push(&runtimes->waiting, inherited);
        }
    }
}

void runtimes_note_records(struct runtimes *runtimes, const void *records, size_t size,
                           bool are_new)
{
    const struct record *end = (const void *)((const char *)records + size);

    if (!runtimes)
        return;
    runtimes->run->info.memory_age++;
    for (const struct record *at = records; at < end; at = record_after(at)) {
        const struct mmap2_record *record = (const void *)at;
        struct mapping mapping;

        if (at->type == PERF_RECORD_FORK)
            note_fork(runtimes, (const void *)at);
        else if (at->type == PERF_RECORD_MMAP2 && (record->protection & PROT_EXEC) &&
                 tasks_mapping(runtimes->run->tasks, at, &mapping))
            note_mapping(runtimes, (int)record->pid, &mapping, are_new);
    }
}

/* In `walked`, the frames of each runtime follow a marker and the number of its attachment. */
static void describe(struct runtimes *runtimes, const struct hp_walked *request,
                     struct buffer *walked)
{
    size_t start = walked->size;

    if (request->attachment - 1 >= runtimes->dsos.count)
        return;
    buffer_append_u64(walked, HP_WALK_BEGINS);
    buffer_append_u64(walked, request->attachment);
    runtimes->out = walked;
    engine_call_runtime(runtimes->run->engine, "describe_walk", request);
    runtimes->out = NULL;
    if (walked->size == start + 2 * sizeof(uint64_t))
        buffer_truncate(walked, start);
}

/* Where the frames end that follow the marker at `first`. */
static size_t end_of_runtime(struct chain words, size_t first, size_t stride)
{
    size_t end = first + 2;

    while (end + stride <= words.length && (int64_t)words.words[end] != HP_WALK_BEGINS)
        end += stride;
    return end;
}

void runtimes_describe(struct runtimes *runtimes, const struct sent_stack *sent,
                       struct buffer *walked)
{
    struct chain pairs = chain_in(&sent->parts[HP_PART_RUNTIMES]);
    const uint64_t *words = (const void *)pairs.words;

    for (size_t first = 0, end; first + 2 <= pairs.length; first = end) {
        end = end_of_runtime(pairs, first, 2);
        describe(runtimes,
                 &(struct hp_walked){(int)sent->record.pid, words[first + 1], words + first + 2,
                                     .count = end - first - 2},
                 walked);
    }
}

bool runtimes_have_walks(const struct runtimes *runtimes, int pid)
{
    const attachment_list *list = attachments_of(runtimes, pid);

    for (size_t i = 0; list && i < list->count; i++) {
        if (list->items[i].walks)
            return true;
    }
    return false;
}

void runtimes_walk(struct runtimes *runtimes, int pid, const struct hp_blocked_thread *thread,
                   struct buffer *walked)
{
    const attachment_list *list = attachments_of(runtimes, pid);
    uint64_t key = hp_process_key(pid);

    runtimes->run->info.memory_age++;
    array_each (attachment, list) {
        if (attachment->walks && attachment->key == key)
            describe(runtimes, &(struct hp_walked){pid, attachment->number, .blocked = thread},
                     walked);
    }
}

/* With positions, the unwinder has kept them. One that is the last has led nowhere, and stays. */
static void drop_stepped_addresses(const struct space *space, struct buffer *chain)
{
    struct chain all = chain_in(chain);
    uint64_t *words = (void *)chain->bytes;
    size_t kept = 0, markers = chain_end_of(all);

    for (size_t i = 0; i < all.length; i++) {
        const struct dso *dso = location_in(space, words[i], false).dso;

        if (!dso || !dso->anonymous || i + 1 + markers >= all.length)
            words[kept++] = words[i];
    }
    buffer_truncate(chain, kept * sizeof(uint64_t));
}

void runtimes_place(struct runtimes *runtimes, struct chain walked, const struct space *space,
                    struct buffer *chain)
{
    for (size_t first = 0, end; first + 2 <= walked.length; first = end) {
        end = end_of_runtime(walked, first, 1);
        interleave(runtimes->run->naming->symbolizer, space,
                   runtimes->dsos.items[walked.words[first + 1] - 1],
                   (struct chain){walked.words + first + 2, end - first - 2}, chain);
    }
    interleave_finish(chain);
    if (runtimes && has_stepper(runtimes, space) && stepper_names(runtimes, space))
        drop_stepped_addresses(space, chain);
}

static struct location location_of(const struct attachment *attachment)
{
    const struct mapping *mapping = &attachment->mapping;

    return (struct location){.address = mapping->start,
                             .file_offset = mapping->offset,
                             .map_start = mapping->start,
                             .map_end = mapping->end,
                             .dso = mapping->dso,
                             .process = {.pid = attachment->pid, .serial = attachment->pid}};
}

const struct hp_file_symbol *hp_file_symbol(struct hp_run *run, const char *name)
{
    OWN_CODE;
    struct runtimes *runtimes = run->runtimes;
    struct location location = location_of(runtimes->present);
    struct hp_file_symbol *symbol = &runtimes->symbol;

    return symbolizer_find(run->naming->symbolizer, &location, name, &symbol->address,
                           &symbol->size)
               ? symbol
               : NULL;
}

uint64_t hp_file_base(struct hp_run *run)
{
    OWN_CODE;
    struct location location = location_of(run->runtimes->present);

    return symbolizer_base(run->naming->symbolizer, &location);
}

void hp_file_distrust(struct hp_run *run, uint64_t address, uint64_t size)
{
    OWN_CODE;
    const struct mapping *mapping = &run->runtimes->present->mapping;

    symbolizer_distrust(run->naming->symbolizer, mapping->dso,
                        address - mapping->start + mapping->offset, size);
}

uint32_t hp_runtime_attach(struct hp_run *run, bool walks, bool steps)
{
    OWN_CODE;
    struct runtimes *runtimes = run->runtimes;

    array_push(&runtimes->dsos, runtimes->present->mapping.dso);
    runtimes->present->walks = walks;
    runtimes->present->steps = steps;
    if (steps)
        array_push(&runtimes->stepped_keys, runtimes->present->key);
    if (runtimes->present->is_new)
        runtimes->alert_end = clock_now() + YOUTH;
    return runtimes->present->number = runtimes->dsos.count;
}

bool hp_runtime_postpone(struct hp_run *run)
{
    OWN_CODE;
    const struct attachment *present = run->runtimes->present;

    if (clock_now() > present->noted_time + LONGEST_POSTPONING)
        return false;
    array_push(&run->runtimes->waiting, *present);
    return true;
}

bool hp_runtime_can_walk(void)
{
    OWN_CODE;
    return privileges_include(CAPABILITY(BPF) | CAPABILITY(PERFMON)) && !lockdown_hides_kernel();
}

const char *hp_runtime_unwalked_event(struct hp_run *run)
{
    array_each (event, &run->events.list) {
        if ((*event)->unwound_registers && !(*event)->rider)
            return (*event)->name;
    }
    return NULL;
}

uint64_t hp_runtime_frame(struct hp_run *run, const struct hp_frame *frame)
{
    OWN_CODE;
    return runtime_frames_intern(symbolizer_runtime_frames(run->naming->symbolizer), frame);
}

void hp_runtime_emit(struct hp_run *run, uint64_t frame)
{
    buffer_append_u64(run->runtimes->out, frame);
}

void hp_runtime_emit_position(struct hp_run *run, uint64_t address)
{
    buffer_append_u64(run->runtimes->out, chain_position(address));
}

static struct stepping *stepping_of(const struct hp_step *step)
{
    return ((struct steps *)step->context)->stepping;
}

bool hp_step_read(struct hp_step *step, uint64_t address)
{
    return cfi_read_stack(stepping_of(step)->thread, address, &step->word);
}

uint64_t hp_step_register(const struct hp_step *step, uint32_t number)
{
    const struct thread_state *thread = stepping_of(step)->thread;

    stepping_of(step)->has_read_register = true;
    return number < thread->arch->count ? thread->registers[number] : 0;
}
