/* Names from the recorded tasks and their binaries. */
#include "run/naming.h"
#include "symbols/walk.h"

struct asker {
    struct source *source;
    int pid;
};

static const struct space *look_ahead(void *context, uint64_t address)
{
    const struct asker *asker = context;
    const struct source_ops *ops = asker->source->ops;

    return ops->look_ahead ? ops->look_ahead(asker->source, asker->pid, address) : NULL;
}

static struct walk walk_for(const struct naming *naming, struct asker *asker)
{
    return (struct walk){
        .symbolizer = naming->symbolizer,
        .kernel = naming->tasks->kernel,
        .user = tasks_space(naming->tasks, asker->pid),
        .time = stream_time(naming->stream),
        .look_ahead = look_ahead,
        .context = asker,
    };
}

static const struct hp_frames *name_all(struct naming *naming, const location_list *locations,
                                        enum hp_detail detail)
{
    naming->frames.count = 0;
    array_each (location, locations)
        symbolizer_add_frames(naming->symbolizer, location, detail, &naming->frames);
    return naming_result(naming);
}

/* A function of a file keeps its name. Other code may get one later, or be replaced. */
static const struct hp_frame *name_leaf(struct naming *naming, const struct location *location)
{
    const struct dso *dso = location->dso;

    if (!naming->recent_leaves)
        naming->recent_leaves = xzalloc(RECENT_LEAVES * sizeof(*naming->recent_leaves));

    struct recent_leaf *recent =
        &naming->recent_leaves[hash_mix(0, location->address) % RECENT_LEAVES];

    if (!dso || recent->dso != dso || recent->frame.addr != location->address ||
        recent->file_offset != location->file_offset) {
        recent->frame = symbolizer_name(naming->symbolizer, location);
        recent->file_offset = location->file_offset;

        bool is_in_file = dso && (location->kernel ? dso->anchor != NULL : !dso->anonymous);
        recent->dso = is_in_file && recent->frame.symbol ? dso : NULL;
    }
    return &recent->frame;
}

static const struct hp_frames *name_address(struct naming *naming, uint64_t address, int pid,
                                            bool in_kernel, enum hp_detail detail)
{
    struct asker asker = {naming->source, pid};
    struct walk walk = walk_for(naming, &asker);

    walk.starts_in_kernel = in_kernel;
    /* A sample's own address is never ahead of the stream. */
    if (naming->stream->dispatching) {
        walk.look_ahead = NULL;
        naming->quality.uses_leaves |= detail == HP_NAMES;
    }

    struct location location = walk_address(&walk, address);
    if (detail == HP_NAMES) { /* the short way, for `s.symbol` */
        naming->result = (struct hp_frames){name_leaf(naming, &location), 1};
        return &naming->result;
    }
    return name_all(naming, &(location_list){&location, 1, 1}, detail);
}

static const struct hp_frames *name_chain(struct naming *naming, struct chain chain, int pid,
                                          enum hp_detail detail)
{
    struct asker asker = {naming->source, pid};
    struct walk walk = walk_for(naming, &asker);
    uint64_t leaf = chain.length > 1 && chain.words[0] == PERF_CONTEXT_USER ? chain.words[1] : 0;

    /* It is of the program that the process ran before its last exec, if only that has the leaf. */
    if (leaf && walk.user && space_find(walk.user->before_exec, leaf) &&
        !walk_address(&walk, leaf).dso) {
        walk.user = walk.user->before_exec;
        walk.look_ahead = NULL;
    }
    walk_chain(&walk, chain, &naming->locations);
    return name_all(naming, &naming->locations, detail);
}

static const struct hp_frames *
name_sample_stack(struct naming *naming, const struct hp_sample *sample, enum hp_detail detail)
{
    const location_list *locations = stacks_walk(naming->stacks, sample);

    naming->quality.uses_stacks = true;
    return locations ? name_all(naming, locations, detail) : NULL;
}

static uint32_t intern(struct naming *naming, struct stacks *stacks, const struct hp_sample *sample,
                       enum hp_stack_identity identity)
{
    const struct hp_stream *stream = naming->stream;

    if (identity == HP_BY_LEAF) {
        naming->quality.uses_leaves = true;
        return stacks_intern_leaf(stacks, sample);
    }
    naming->quality.uses_stacks = true;
    if (stream->cursor % STACKS_PREFETCHED == 0)
        stacks_prefetch(stacks, stream->samples + stream->cursor,
                        MIN(stream->count - stream->cursor, STACKS_PREFETCHED));
    return stacks_intern(stacks, sample, identity == HP_BY_PATH);
}

static const struct hp_frames *name_stack(struct naming *naming, struct stacks *stacks, uint32_t id,
                                          enum hp_detail detail)
{
    naming->frames.count = 0;
    return stacks_add_frames(stacks, id, detail, &naming->frames) ? naming_result(naming) : NULL;
}

static bool is_partial(struct naming *naming, const struct hp_sample *sample)
{
    enum stack_end end;

    if (sample->partial)
        return true;
    stacks_examine(naming->stacks, sample, &end);
    return end != STACK_WHOLE;
}

static const char *comm_of(struct naming *naming, int tid)
{
    const struct task *task = tasks_find(naming->tasks, tid);

    return task && task->named ? task->comm : NULL;
}

const struct naming_ops recorded_names = {
    .address = name_address,
    .chain = name_chain,
    .sample_stack = name_sample_stack,
    .intern = intern,
    .stack = name_stack,
    .is_partial = is_partial,
    .comm = comm_of,
};
