#include "symbols/sent_chain.h"

#include "stream/trampolines.h"

static bool read_interrupted(void *context, uint64_t address, uint64_t *value)
{
    const struct sent_stack *sent = context;
    const struct buffer *copy = &sent->parts[HP_PART_INTERRUPTED];
    uint64_t at = address - sent->record.interrupted_sp;

    if (at >= copy->size || copy->size - at < sizeof(*value))
        return false;
    memcpy(value, copy->bytes + at, sizeof(*value));
    return true;
}

static struct thread_state thread_of(const struct arch_registers *arch,
                                     const struct sent_stack *sent, int (*offsets)(int number))
{
    const struct buffer *copy = &sent->parts[HP_PART_COPY];
    struct thread_state thread = {.arch = arch,
                                  .stack = copy->bytes,
                                  .stack_size = copy->size,
                                  .time = sent->record.time,
                                  .read = read_interrupted,
                                  .context = (void *)sent};

    for (unsigned i = 0; i < arch->count; i++) {
        if (!(sent->record.flags & HP_STACK_RESUMES) || i == arch->pc || i == arch->sp ||
            i == arch->fp || (arch->link && i == arch->link))
            thread.registers[i] = sent->record.registers[offsets((int)i) / sizeof(uint64_t)];
    }
    thread.stack_start = thread.registers[arch->sp];
    return thread;
}

static void hide_trampolines(const struct space *space, const struct sent_stack *sent,
                             struct thread_state *thread)
{
    struct chain returns = chain_in(&sent->parts[HP_PART_RETURNS]);
    struct trampolines trampolines = {0};

    for (size_t left = returns.length; left >= 2; left -= 2)
        trampolines_set(&trampolines, 0, returns.words[left - 2], returns.words[left - 1]);
    trampolines_hide_in_copy(&trampolines, 0, space,
                             &(struct copied_stack){
                                 .words = (loose_u64 *)thread->stack,
                                 .size = thread->stack_size,
                                 .start = thread->stack_start,
                                 .pc = &thread->registers[thread->arch->pc],
                                 .link = &thread->registers[thread->arch->link ?: thread->arch->pc],
                             });
    trampolines_free(&trampolines);
}

static void append_part(struct buffer *chain, uint64_t context, const struct buffer *part)
{
    if (part->size)
        buffer_append_u64(chain, context);
    buffer_append(chain, buffer_text(part), part->size);
}

void sent_chain(struct symbolizer *symbolizer, const struct space *space,
                const struct sent_stack *sent, int (*offsets)(int number), struct buffer *chain,
                stepped_frames *stepped)
{
    const struct buffer *unwound = &sent->parts[HP_PART_USER];
    uint64_t flags = sent->record.flags;
    bool resumes = flags & HP_STACK_RESUMES;

    buffer_truncate(chain, 0);
    append_part(chain, PERF_CONTEXT_KERNEL, &sent->parts[HP_PART_KERNEL]);
    if (flags & HP_STACK_ONLY_WALKED) {
        append_part(chain, PERF_CONTEXT_USER, &sent->parts[HP_PART_WALKED]);
        return;
    }
    if (resumes || !(flags & HP_STACK_HAS_COPY))
        buffer_append(chain, buffer_text(unwound), unwound->size);
    if (!(flags & HP_STACK_HAS_COPY)) {
        chain_append_end(chain, sent->record.end);
        return;
    }

    struct unwind_start start = {
        .thread = thread_of(symbolizer_registers(symbolizer), sent, offsets),
        .is_in_call = resumes && (flags & HP_STACK_IN_CALL),
        .is_at_entry = !resumes && (flags & HP_STACK_AT_ENTRY),
        .wants_positions = sent->parts[HP_PART_RUNTIMES].size > 0,
        .stepped = stepped,
        .is_cut = flags & HP_STACK_IS_CUT,
        .walked = resumes ? (struct chain){0} : chain_in(&sent->parts[HP_PART_WALKED]),
    };
    start.walk_was_cut = start.walked.length == HP_STACK_DEPTH;
    hide_trampolines(space, sent, &start.thread);
    unwind_from(symbolizer, space, &start, chain);
}
