/* Names that a spec has given. */
#include "run/naming.h"

static struct hp_frame frame_at(const struct naming *naming, uint64_t address, int pid,
                                bool in_kernel)
{
    const struct hp_frame *given = name_table_find(&naming->given, pid, address);

    if (given)
        return *given;
    return (struct hp_frame){.addr = address,
                             .kind = in_kernel ? HP_FRAME_KERNEL : HP_FRAME_NATIVE};
}

static const struct hp_frames *name_address(struct naming *naming, uint64_t address, int pid,
                                            bool in_kernel, enum hp_detail detail)
{
    const struct hp_frames *inlined = table_get(&naming->given.sources, address);
    struct hp_frame own = frame_at(naming, address, pid, in_kernel);

    if (detail == HP_SOURCE && inlined && inlined->items[inlined->count - 1].symbol == own.symbol)
        return inlined;
    naming->frames.count = 0;
    array_push(&naming->frames, own);
    return naming_result(naming);
}

static const struct hp_frames *name_chain(struct naming *naming, struct chain chain, int pid,
                                          enum hp_detail detail)
{
    (void)detail;
    naming->frames.count = 0;
    for (size_t i = 0; i < chain.length; i++) {
        uint64_t word = chain.words[i];

        if (word < PERF_CONTEXT_MAX)
            array_push(&naming->frames, frame_at(naming, word, pid, (int64_t)word < 0));
    }
    return naming_result(naming);
}

static const struct hp_frames *name_stack(struct naming *naming, struct stacks *stacks, uint32_t id,
                                          enum hp_detail detail)
{
    const struct hp_frames *given = table_get(&naming->given.stacks, id);

    (void)stacks;
    if (!given || detail == HP_SOURCE || detail == HP_CALLS)
        return given;
    naming->frames.count = 0;
    for (int i = 0; i < given->count; i++) {
        struct hp_frame frame = given->items[i];

        frame.key = 0;
        if (frame.kind != HP_FRAME_RUNTIME) {
            frame.line = 0;
            frame.file = NULL;
        }
        if (!frame.inlined || frame.kind == HP_FRAME_RUNTIME)
            array_push(&naming->frames, frame);
    }
    return naming_result(naming);
}

static const struct hp_frames *
name_sample_stack(struct naming *naming, const struct hp_sample *sample, enum hp_detail detail)
{
    (void)sample;
    return name_stack(naming, NULL, naming->given.stack_id, detail);
}

static uint32_t intern(struct naming *naming, struct stacks *stacks, const struct hp_sample *sample,
                       enum hp_stack_identity identity)
{
    (void)stacks, (void)sample;
    return identity == HP_BY_LEAF ? 0 : naming->given.stack_id;
}

static bool is_partial(struct naming *naming, const struct hp_sample *sample)
{
    (void)naming;
    return sample->partial;
}

static const char *comm_of(struct naming *naming, int tid)
{
    (void)tid;
    return naming->given.comm;
}

const struct naming_ops given_names = {
    .address = name_address,
    .chain = name_chain,
    .sample_stack = name_sample_stack,
    .intern = intern,
    .stack = name_stack,
    .is_partial = is_partial,
    .comm = comm_of,
};
