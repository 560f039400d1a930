#include "symbols/unwind.h"

#include "symbols/cfi.h"

/* More than the largest copy of a stack can hold, unless its unwind tables go round in circles. */
#define MAX_FRAMES 8192

static void load_registers(struct thread_state *thread, const struct user_state *user)
{
    uint64_t by_perf_number[64] = {0};
    const loose_u64 *next = user->registers;

    for (uint64_t left = user->register_mask; left; left &= left - 1)
        by_perf_number[__builtin_ctzll(left)] = *next++;
    for (unsigned i = 0; i < thread->arch->count; i++)
        thread->registers[i] = by_perf_number[thread->arch->perf_number[i]];
}

void unwind(struct symbolizer *symbolizer, const struct space *space, const struct user_state *user,
            struct buffer *chain)
{
    const struct arch_registers *arch = symbolizer_registers(symbolizer);
    struct thread_state thread = {
        .arch = arch, .stack = user->stack, .stack_size = user->stack_size};
    bool interrupted = true;
    bool guessed = false;

    if (!arch)
        return;
    load_registers(&thread, user);
    thread.stack_start = thread.registers[arch->sp];
    for (int depth = 0; depth < MAX_FRAMES; depth++) {
        struct location location = location_in(space, thread.registers[arch->pc], false);

        if (!location.address || location.address >= PERF_CONTEXT_MAX || (guessed && !location.dso))
            return;
        location.is_return_address = !interrupted;

        const struct cfi_rule *rule =
            user->is_32_bit ? NULL : symbolizer_rule(symbolizer, &location);
        bool is_signal = rule && cfi_rule_is_signal(rule);

        if (interrupted || is_signal)
            buffer_append_u64(chain, PERF_CONTEXT_USER);
        buffer_append_u64(chain, location.address);
        /* Generated code has no unwind tables, but most of it keeps a frame pointer. */
        if (user->is_32_bit ||
            !(rule ? cfi_step(rule, &thread) : cfi_step_by_frame_pointer(&thread)))
            return;
        interrupted = is_signal;
        guessed = !rule;
    }
}
