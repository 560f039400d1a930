#include "stream/trampolines.h"

#include "base/arch.h"
#include "stream/user_state.h"

#define MOST_NESTED 64 /* the kernel sets no more for one thread */
/* One that ends with a trampoline set stays until there are so many. */
#define MOST_THREADS 4096
#define SMALLEST_PAGE 4096

/* The outermost comes first. */
struct replaced {
    size_t count;
    struct {
        uint64_t position, caller;
    } calls[MOST_NESTED];
};

/* The stack grows down, so calls below that position are over, in whatever way. */
static void drop_below(struct replaced *replaced, uint64_t position)
{
    while (replaced->count && replaced->calls[replaced->count - 1].position < position)
        replaced->count--;
}

bool trampoline_may_be_at(uint64_t address)
{
    return address && address % SMALLEST_PAGE == 0;
}

void trampolines_set(struct trampolines *trampolines, int tid, uint64_t position, uint64_t caller)
{
    if (trampolines->by_thread.count == MOST_THREADS)
        trampolines_free(trampolines);

    struct replaced *replaced = table_get(&trampolines->by_thread, tid);
    if (!replaced)
        table_put(&trampolines->by_thread, tid, replaced = xzalloc(sizeof(*replaced)));
    drop_below(replaced, position);
    /* After a tail call, the return address is the trampoline's already. */
    if (replaced->count && replaced->calls[replaced->count - 1].position == position) {
        if (trampoline_may_be_at(caller))
            return;
        replaced->count--;
    }
    if (replaced->count == MOST_NESTED) {
        trampolines->unset++;
        return;
    }
    replaced->calls[replaced->count].position = position;
    replaced->calls[replaced->count++].caller = caller;
}

void trampolines_end(struct trampolines *trampolines, int tid, uint64_t position)
{
    struct replaced *replaced = table_get(&trampolines->by_thread, tid);

    if (replaced)
        drop_below(replaced, position + 1);
}

static bool is_trampoline(const struct space *space, uint64_t word)
{
    uint64_t address = word & arch_registers(ARCH_NAME)->code_mask;
    const struct mapping *mapping =
        trampoline_may_be_at(address) ? space_find(space, address) : NULL;

    return mapping && mapping->dso && strcmp(mapping->dso->path, "[uprobes]") == 0;
}

/* A copy may hold old values too, but each trampoline is in the frame that its call began. */
void trampolines_hide_in_copy(const struct trampolines *trampolines, int tid,
                              const struct space *space, const struct copied_stack *copy)
{
    const struct replaced *replaced = table_get(&trampolines->by_thread, tid);
    size_t left = replaced ? replaced->count : 0;

    if (!left)
        return;
    if (is_trampoline(space, *copy->link))
        *copy->link = replaced->calls[left - 1].caller;
    if (is_trampoline(space, *copy->pc))
        *copy->pc = replaced->calls[left - 1].caller;
    for (size_t i = 0; i < copy->size / sizeof(uint64_t); i++) {
        while (left && replaced->calls[left - 1].position < copy->start + i * sizeof(uint64_t))
            left--;
        if (left && is_trampoline(space, copy->words[i]))
            copy->words[i] = replaced->calls[left - 1].caller;
    }
}

void trampolines_hide(const struct trampolines *trampolines, const struct tasks *tasks,
                      const struct event *event, struct hp_sample *sample)
{
    const struct replaced *replaced = table_get(&trampolines->by_thread, sample->tid);
    const struct space *space =
        replaced && replaced->count ? tasks_space(tasks, sample->pid) : NULL;

    if (!space)
        return;

    const struct arch_registers *arch = arch_registers(ARCH_NAME);
    uint64_t innermost = replaced->calls[replaced->count - 1].caller;
    loose_u64 *chain = (loose_u64 *)sample->chain;
    struct user_state state;

    if (is_trampoline(space, sample->ip))
        member_set((void *)sample->record, event->layout.fixed.ip, sample->ip = innermost);
    for (size_t i = 0, left = replaced->count; i < (size_t)sample->chain_length && left; i++) {
        if (is_trampoline(space, chain[i]))
            chain[i] = replaced->calls[--left].caller;
    }
    if (!user_state_decode_live(event, sample, &state))
        return;
    trampolines_hide_in_copy(
        trampolines, sample->tid, space,
        &(struct copied_stack){
            .words = (loose_u64 *)state.stack,
            .size = state.stack_size,
            .start = *user_state_slot(&state, arch->perf_number[arch->sp]),
            .pc = user_state_slot(&state, arch->perf_number[arch->pc]),
            .link = user_state_slot(&state, arch->perf_number[arch->link ?: arch->pc]),
        });
}

void trampolines_free(struct trampolines *trampolines)
{
    table_free_values(&trampolines->by_thread);
}
