#include "run/runtime_walks.h"

#include "base/own_code.h"
#include "run/runtime_state.h"
#include "run/runtime_steps.h"
#include "symbols/interleave.h"

/* In `walked`, the frames of each runtime follow a marker and the index of its file. */
static void describe(struct runtimes *runtimes, const struct hp_walked *request,
                     struct buffer *walked)
{
    size_t start = walked->size;

    buffer_append_u64(walked, HP_WALK_BEGINS);
    runtimes->out = walked;
    engine_call_runtime(runtimes->run->engine, "describe_walk", request);
    runtimes->out = NULL;
    if (walked->size <= start + 2 * sizeof(uint64_t))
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

void runtimes_place(struct runtimes *runtimes, struct chain walked, const struct space *space,
                    struct buffer *chain)
{
    for (size_t first = 0, end; first + 2 <= walked.length; first = end) {
        end = end_of_runtime(walked, first, 1);
        interleave(runtimes->run->naming->symbolizer, space,
                   runtimes->run->dsos.list.items[walked.words[first + 1]],
                   (struct chain){walked.words + first + 2, end - first - 2}, chain);
    }
    interleave_finish(chain);
    runtime_steps_drop_addresses(runtimes, space, chain);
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
