/* What Lua asks about addresses, stacks and threads. */
#include "base/arch.h"
#include "base/own_code.h"
#include "run/state.h"

/* An address from BPF may be `ahead` of the stream, in a mapping that is still to come. */
static struct location locate(struct hp_run *run, uint64_t address, int pid, bool kernel,
                              bool ahead)
{
    const struct space *space = kernel ? run->tasks->kernel : tasks_space(run->tasks, pid);
    struct source *source = run->source;

    if (ahead && !kernel && source->ops->look_ahead && !space_find(space, address))
        space = source->ops->look_ahead(source, pid, address) ?: space;

    struct location location = location_in(space, address, kernel);
    symbolizer_date(run->symbolizer, &location, stream_time(&run->stream));
    if (run->name_table) {
        run->results.frame = (struct hp_frame){.addr = address, .kernel = kernel};
        location.known = name_table_find(run->name_table, pid, address) ?: &run->results.frame;
    }
    return location;
}

const struct hp_frame *hp_locate(struct hp_run *run, uint64_t address, int32_t pid, bool kernel)
{
    OWN_CODE;
    struct location location = locate(run, address, pid, kernel, !run->stream.dispatching);

    run->quality.uses_leaves |= run->stream.dispatching;
    run->results.frame = symbolizer_name(run->symbolizer, &location);
    return &run->results.frame;
}

static const struct hp_frames *named_frames(struct hp_run *run)
{
    const frame_list *list = &run->results.frame_list;

    run->results.frames = (struct hp_frames){list->items, (int32_t)list->count};
    return &run->results.frames;
}

static const struct hp_frames *name_all(struct hp_run *run, const location_list *locations,
                                        enum hp_detail detail)
{
    frame_list *frames = &run->results.frame_list;

    if (!locations)
        return NULL;
    frames->count = 0;
    array_each (location, locations) {
        if (detail != HP_NAMES)
            symbolizer_source(run->symbolizer, location, detail == HP_SOURCE, frames);
        else
            array_push(frames, symbolizer_name(run->symbolizer, location));
    }
    return named_frames(run);
}

/* `given` is what a spec has said, and may be NULL. */
static const struct hp_frames *copy_given(struct hp_run *run, const struct hp_frames *given,
                                          enum hp_detail detail)
{
    if (!given || detail == HP_SOURCE)
        return given;
    run->results.frame_list.count = 0;
    for (int i = 0; i < given->count; i++) {
        struct hp_frame frame = given->items[i];

        frame.key = frame.line = 0;
        frame.file = NULL;
        if (!frame.inlined)
            array_push(&run->results.frame_list, frame);
    }
    return named_frames(run);
}

const struct hp_frames *hp_locate_source(struct hp_run *run, uint64_t address, int32_t pid,
                                         bool kernel)
{
    OWN_CODE;
    struct location location = locate(run, address, pid, kernel, !run->stream.dispatching);

    if (!run->name_table)
        return name_all(run, &(location_list){&location, 1, 1}, HP_SOURCE);

    const struct hp_frames *given = table_get(&run->name_table->sources, address);
    run->results.frames = (struct hp_frames){location.known, 1};
    return given && given->items[given->count - 1].symbol == location.known->symbol
               ? given
               : &run->results.frames;
}

/* The program that the process ran before its last exec, if only that one has the leaf mapped. */
static const struct space *earlier_space(struct hp_run *run, uint64_t leaf, int pid)
{
    const struct space *space = tasks_space(run->tasks, pid);

    if (!space || !space_find(space->before_exec, leaf))
        return NULL;
    return locate(run, leaf, pid, false, true).dso ? NULL : space->before_exec;
}

const struct hp_frames *hp_locate_stack(struct hp_run *run, const uint64_t *addresses,
                                        int32_t count, int32_t pid)
{
    OWN_CODE;
    const struct space *earlier = count ? earlier_space(run, addresses[0], pid) : NULL;

    run->results.frame_list.count = 0;
    for (int i = 0; i < count; i++) {
        struct location location =
            earlier ? location_in(earlier, addresses[i], false)
                    : locate(run, addresses[i], pid, (int64_t)addresses[i] < 0, true);

        location.is_return_address = i > 0;
        array_push(&run->results.frame_list, symbolizer_name(run->symbolizer, &location));
    }
    return named_frames(run);
}

const struct hp_frames *hp_stack(struct hp_run *run, uint32_t id, enum hp_detail detail)
{
    OWN_CODE;
    return run->name_table ? copy_given(run, table_get(&run->name_table->stacks, id), detail)
                           : name_all(run, stacks_get(run->stacks, id), detail);
}

/* A map can be read before the stream has reached the records of the stacks in it. */
static const struct hp_frames *name_ahead(struct hp_run *run, uint64_t id, enum hp_detail detail)
{
    const struct source_ops *ops = run->source->ops;
    const struct hp_stack_record *found =
        ops->look_ahead_stack ? ops->look_ahead_stack(run->source, id) : NULL;
    AUTO_BUFFER struct buffer words = {0};
    AUTO_ARRAY location_list locations = {0};

    if (!found)
        return NULL;

    int pid = (int)found->pid;
    stack_record_chain(found, &words);

    struct chain chain = chain_in(&words);
    for (size_t i = 0; i < chain.length; i++) {
        if (chain.words[i] >= PERF_CONTEXT_MAX)
            continue;
        array_push(&locations, locate(run, chain.words[i], pid, (int64_t)chain.words[i] < 0, true));
        locations.items[locations.count - 1].is_return_address =
            chain.words[i - 1] < PERF_CONTEXT_MAX;
    }
    return name_all(run, &locations, detail);
}

const struct hp_frames *hp_hook_stack(struct hp_run *run, uint64_t id, enum hp_detail detail)
{
    OWN_CODE;
    uintptr_t number = (uintptr_t)table_get(&run->hook_stacks, id);

    return number ? hp_stack(run, number, detail) : name_ahead(run, id, detail);
}

const struct hp_frames *hp_sample_stack(struct hp_run *run, const struct hp_sample *sample,
                                        bool source)
{
    OWN_CODE;
    run->quality.uses_stacks = true;
    return run->name_table ? hp_stack(run, run->name_table->stack_id, source)
                           : name_all(run, stacks_walk(run->stacks, sample), source);
}

uint32_t hp_sample_stack_id(struct hp_run *run, const struct hp_sample *sample, bool by_path)
{
    OWN_CODE;
    const struct hp_stream *stream = &run->stream;

    if (run->name_table)
        return run->name_table->stack_id;
    run->quality.uses_stacks = true;
    if (stream->cursor % STACKS_PREFETCHED == 0)
        stacks_prefetch(run->stacks, stream->samples + stream->cursor,
                        MIN(stream->count - stream->cursor, STACKS_PREFETCHED));
    return stacks_intern(run->stacks, sample, by_path);
}

bool hp_sample_is_partial(struct hp_run *run, const struct hp_sample *sample)
{
    OWN_CODE;
    enum stack_end end;

    if (sample->partial || run->name_table)
        return sample->partial;
    stacks_examine(run->stacks, sample, &end);
    return end != STACK_WHOLE;
}

bool hp_is_kernel_address(struct hp_run *run, uint64_t address)
{
    OWN_CODE;
    const struct mapping *mapping = space_find(run->tasks->kernel, address);

    /* A 32-bit kernel is told by its mapping, unless perf had to let that start at zero. */
    return (int64_t)address < 0 || (mapping && mapping->start > 0);
}

const char *hp_comm(struct hp_run *run, int32_t tid)
{
    OWN_CODE;
    const struct task *task = tasks_find(run->tasks, tid);

    return run->name_table ? run->name_table->comm : task && task->named ? task->comm : NULL;
}

const char *hp_syscall_name(struct hp_run *run, int32_t number)
{
    OWN_CODE;
    return syscall_name(run->symbol_sources.arch, number);
}

bool hp_is_32_bit(struct hp_run *run, int32_t pid)
{
    OWN_CODE;
    const struct space *space = tasks_space(run->tasks, pid);

    /* Whatever else a 64-bit program maps, its vDSO lies high. */
    return space && mapping_tree_next(space->mappings, 0) &&
           !mapping_tree_next(space->mappings, 1ULL << 32);
}
