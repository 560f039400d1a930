#include "run/runtimes.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/own_code.h"
#include "base/privileges.h"
#include "probe/forecast.h"
#include "run/process_memory.h"
#include "run/runtime_state.h"
#include "run/runtime_steps.h"
#include "stream/encode.h"

/* How long a process may take from mapping a runtime to setting it up. */
#define LONGEST_POSTPONING (5 * SECOND)
#define LONGEST_EXEC (500 * MILLISECOND)
/* Many scripts end within that, and a command that leads to one takes less than the other. */
#define YOUTH (1500 * MILLISECOND)
#define COMMAND_START (300 * MILLISECOND)

struct runtimes *runtimes_new(struct hp_run *run)
{
    struct runtimes *runtimes = xzalloc(sizeof(*runtimes));

    runtimes->run = run;
    runtimes->own_key = hp_process_key(getpid());
    runtimes->own_modules = engine_own_runtimes(run->engine);
    symbolizer_set_stepper(run->naming->symbolizer, runtime_steps_stepper(runtimes));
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
    const struct hp_mapped_file file = {dso->path, dso->index, attachment->pid, attachment->key,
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

static void tell_refusal(struct runtimes *runtimes, const struct attachment *attachment)
{
    const char *path = attachment->mapping.dso->path;
    struct quality *quality = &runtimes->run->naming->quality;

    if (quality->has_unreadable_runtime || !hp_shipped_runtime(basename(path), 0))
        return;
    quality->has_unreadable_runtime = true;
    log_notice("no permission to read the frames of %s in process %d; %s", path, attachment->pid,
               privileges_remedy(CAPABILITY(SYS_PTRACE)).text);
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
        else if (!attachment->key && process_memory_is_refused(attachment->pid))
            tell_refusal(runtimes, attachment);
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

    /* A version manager's wrapper has the name of what it starts. */
    array_push(&paths, xstrdup(command[0]));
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

process_keys runtimes_take_stepped_keys(struct runtimes *runtimes)
{
    process_keys keys = {0};

    if (!runtimes || !runtimes->has_new_stepper)
        return keys;
    runtimes->has_new_stepper = false;
    table_each (slot, &runtimes->by_pid) {
        array_each (attachment, (attachment_list *)slot->value) {
            if (attachment->steps && !attachment->was_key_taken)
                array_push(&keys, attachment->key);
            attachment->was_key_taken = true;
        }
    }
    return keys;
}

void runtimes_forget(struct runtimes *runtimes, int pid)
{
    if (!runtimes)
        return;

    attachment_list *list = attachments_of(runtimes, pid);

    if (runtimes->last_number)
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
    if (!runtimes)
        return;
    runtimes->run->info.memory_age++;
    record_each (at, records, size) {
        const struct mmap2_record *record = (const void *)at;
        struct mapping mapping;

        if (at->type == PERF_RECORD_FORK)
            note_fork(runtimes, (const void *)at);
        else if (at->type == PERF_RECORD_MMAP2 && (record->protection & PROT_EXEC) &&
                 tasks_mapping(runtimes->run->tasks, at, &mapping))
            note_mapping(runtimes, (int)record->pid, &mapping, are_new);
    }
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

void runtimes_warm_up(struct runtimes *runtimes)
{
    struct symbolizer *symbolizer = runtimes->run->naming->symbolizer;

    table_each (slot, &runtimes->by_pid) {
        array_each (attachment, (attachment_list *)slot->value) {
            struct location location = location_of(attachment);

            if (!attachment->steps || attachment->walks)
                continue;
            symbolizer_rule(symbolizer, &location);
            symbolizer_name(symbolizer, &location);
            symbolizer_name(symbolizer, &(struct location){.kernel = true});
        }
    }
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

    runtimes->present->walks = walks;
    runtimes->present->steps = steps;
    runtimes->has_new_stepper |= steps;
    if (runtimes->present->is_new)
        runtimes->alert_end = clock_now() + YOUTH;
    return runtimes->present->number = ++runtimes->last_number;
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
