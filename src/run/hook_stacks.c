#include "run/hook_stacks.h"

#include "probe/abi.h"
#include "symbols/sent_chain.h"

void hook_stacks_free(struct hook_stacks *stacks)
{
    sent_stacks_free(&stacks->sent);
    rides_free(&stacks->rides);
    buffer_free(&stacks->chain);
    buffer_free(&stacks->walked);
}

void hook_stacks_attach_runtimes(struct hook_stacks *stacks)
{
    runtimes_attach(stacks->runtimes);
    if (!hook_stacks_are_sent(stacks))
        return;

    AUTO_ARRAY process_keys keys = runtimes_take_stepped_keys(stacks->runtimes);
    array_each (key, &keys)
        tutor_note_stepped_process(stacks->tutor, *key);
}

static struct chain describe(struct hook_stacks *stacks, const struct sent_stack *sent)
{
    buffer_truncate(&stacks->walked, 0);
    runtimes_describe(stacks->runtimes, sent, &stacks->walked);
    return chain_in(&stacks->walked);
}

/* The result is valid until the next call. */
static struct hook_stack unwind_and_teach(struct hook_stacks *stacks, const struct sent_stack *sent,
                                          const struct space *space)
{
    const struct hp_stack_record *record = &sent->record;
    struct symbolizer *symbolizer = stacks->naming->symbolizer;
    bool teaches = tutor_is_needed(stacks->tutor, record);
    AUTO_ARRAY stepped_frames stepped = {0};

    sent_chain(symbolizer, space, sent, abi_register_offset, &stacks->chain,
               teaches ? &stepped : NULL);

    struct chain chain = chain_in(&stacks->chain);
    if (teaches) {
        tutor_teach_steps(stacks->tutor, symbolizer, space, record, &stepped);
        tutor_teach(stacks->tutor, symbolizer, space, record, chain);
    }
    if (sent->parts[HP_PART_RUNTIMES].size) {
        runtimes_place(stacks->runtimes, describe(stacks, sent), space, &stacks->chain);
        chain = chain_in(&stacks->chain);
    }
    return (struct hook_stack){
        .id = record->id,
        .final_id = record->id >> HP_PROVISIONAL_BIT & 1 ? tutor_final_id(space, record, chain)
                                                         : record->id,
        .pid = (int)record->pid,
        .time = record->time,
        .chain = chain,
    };
}

static const struct space *space_ahead(struct hook_stacks *stacks, const struct sent_stack *sent)
{
    return lookahead_space(stacks->lookahead, (int)sent->record.pid, sent->record.time);
}

/* See take_early_steps() in arrivals.c. */
static bool is_perishable(const struct hook_stacks *stacks, const struct sent_stack *sent)
{
    return sent->record.flags & HP_STACK_HAS_COPY && stacks->runtimes &&
           runtimes_have_young_stepper(stacks->runtimes, (int)sent->record.pid);
}

void hook_stacks_arrive(struct hook_stacks *stacks, const struct chunk *chunk)
{
    record_each (at, chunk->bytes, chunk->size) {
        const struct sent_stack *sent = sent_stacks_add(&stacks->sent, at);

        if (sent && (tutor_is_needed(stacks->tutor, &sent->record) || is_perishable(stacks, sent)))
            unwind_and_teach(stacks, sent, space_ahead(stacks, sent));
        else if (sent && sent->parts[HP_PART_RUNTIMES].size)
            describe(stacks, sent); /* while the process lives */
    }
}

static void enter(struct hook_stacks *stacks, const struct hook_stack *stack,
                  const struct space *space)
{
    naming_add_hook_stack(stacks->naming, stack, space);
    sink_add_stack(stacks->sink, stack, space);
}

static void take(struct hook_stacks *stacks, const struct sent_stack *sent)
{
    const struct space *space = tasks_space(stacks->naming->tasks, (int)sent->record.pid);
    struct hook_stack stack = unwind_and_teach(stacks, sent, space);

    if (sent->record.flags & HP_STACK_OF_SAMPLE)
        rides_keep_chain(&stacks->rides, stack.id, stack.chain);
    else
        enter(stacks, &stack, space);
    sent_stacks_remove(&stacks->sent, stack.id);
}

void hook_stacks_take(struct hook_stacks *stacks, const struct hp_stack_record *record)
{
    const struct sent_stack *sent = sent_stacks_find(&stacks->sent, record->id);

    if (sent && sent->record.sender == record->sender)
        take(stacks, sent);
}

struct chain hook_stacks_of_sample(struct hook_stacks *stacks, int tid, enum hp_rider_kind kind)
{
    uint64_t id = rides_take(&stacks->rides, tid, kind);
    /* A sample may have its time from before its rider ran. */
    const struct sent_stack *sent = sent_stacks_find(&stacks->sent, id);

    if (sent)
        take(stacks, sent);
    return rides_chain(&stacks->rides, id);
}

void hook_stacks_take_early(struct hook_stacks *stacks, uint64_t id)
{
    const struct sent_stack *sent = sent_stacks_find(&stacks->sent, id);

    if (!sent)
        return;

    const struct space *space = space_ahead(stacks, sent);
    struct hook_stack stack = unwind_and_teach(stacks, sent, space);
    enter(stacks, &stack, space);
}
