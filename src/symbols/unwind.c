#include "symbols/unwind.h"

#include "base/text.h"
#include "symbols/cfi.h"
#include "symbols/roots.h"

/* More than the largest copy of a stack can hold, unless its unwind tables go round in circles. */
#define MAX_FRAMES 8192
/* A frame pointer further than this above the stack pointer is something else. */
#define LARGEST_FRAME (8 << 20)

struct unwinder {
    struct symbolizer *symbolizer;
    const struct space *space;
    const struct user_state *user;
    struct thread_state thread;
    struct chain walked; /* the user frames that the kernel found by frame pointers */
    bool walk_was_cut;
    struct buffer *chain;
};

static struct thread_state sampled_state(const struct arch_registers *arch,
                                         const struct user_state *user)
{
    struct thread_state thread = {
        .arch = arch, .stack = user->stack, .stack_size = user->stack_size};
    uint64_t by_perf_number[64] = {0};
    const loose_u64 *next = user->registers;

    for (uint64_t left = user->register_mask; left; left &= left - 1)
        by_perf_number[__builtin_ctzll(left)] = *next++;
    for (unsigned i = 0; i < arch->count; i++)
        thread.registers[i] = by_perf_number[arch->perf_number[i]];
    thread.stack_start = thread.registers[arch->sp];
    return thread;
}

/* Where in the kernel's walk the present frame's caller is. Past its end, if it is not there. */
static size_t caller_in_walk(const struct unwinder *unwinder)
{
    const struct arch_registers *arch = unwinder->thread.arch;
    const uint64_t *present = unwinder->thread.registers;
    struct thread_state walker = sampled_state(arch, unwinder->user);
    struct chain walked = unwinder->walked;
    size_t at = 1;

    for (; walker.registers[arch->fp] != present[arch->fp]; at++) {
        if (!cfi_step_by_frame_pointer(&walker))
            return walked.length;
        /* For a probe at a function's entry, newer kernels add the caller that has no frame yet. */
        if (at == 1 && at < walked.length && walked.words[at] != walker.registers[arch->pc])
            at++;
    }
    if (at == 1 && at < walked.length && walked.words[at] == present[arch->pc] &&
        present[arch->sp] == walker.stack_start + sizeof(uint64_t))
        at++;
    return at;
}

/* Goes on from a function with a frame pointer, for as long as its callers have one too. */
static enum chain_end follow_kernel_walk(struct unwinder *unwinder, enum chain_end otherwise)
{
    const struct arch_registers *arch = unwinder->thread.arch;
    struct chain walked = unwinder->walked;

    for (size_t at = caller_in_walk(unwinder); at < walked.length; at++) {
        struct location location = location_in(unwinder->space, walked.words[at], false);

        if (!location.dso)
            break;
        location.is_return_address = true;
        buffer_append_u64(unwinder->chain, location.address);

        const struct cfi_rule *rule = symbolizer_rule(unwinder->symbolizer, &location);
        bool is_last = at + 1 == walked.length && !unwinder->walk_was_cut;

        if (rule ? cfi_rule_is_outermost(rule) : is_last && !location.dso->anonymous)
            return CHAIN_WHOLE;
        if (rule && !cfi_rule_uses_frame_pointer(rule, arch))
            break;
    }
    return otherwise;
}

/* After a step from the present frame has failed. */
static enum chain_end finish(struct unwinder *unwinder, const struct location *location,
                             const struct cfi_rule *rule)
{
    const struct thread_state *thread = &unwinder->thread;
    uint64_t fp = thread->registers[thread->arch->fp], sp = thread->registers[thread->arch->sp];

    if (rule ? cfi_rule_is_outermost(rule) : !fp && !location->dso->anonymous)
        return CHAIN_WHOLE;

    bool is_too_deep = unwinder->user->is_full && (rule || fp - sp < LARGEST_FRAME);
    enum chain_end end = is_too_deep ? CHAIN_TOO_DEEP : CHAIN_NO_CALLER;

    return !rule || cfi_rule_uses_frame_pointer(rule, thread->arch)
               ? follow_kernel_walk(unwinder, end)
               : end;
}

static const char *name_of(const struct unwinder *unwinder, const struct location *location)
{
    return symbolizer_name(unwinder->symbolizer, location).symbol ?: "";
}

/* Under -X perf, Python 3.12 calls its interpreter through stubs that only align the stack. */
static bool is_python_stub(const struct unwinder *unwinder, const struct location *location)
{
    const struct thread_state *thread = &unwinder->thread;
    const struct arch_registers *arch = thread->arch;
    struct thread_state caller = *thread;

    if (!location->is_return_address ||
        thread->registers[arch->fp] == thread->registers[arch->sp] ||
        !cfi_step_over_stub(&caller, sizeof(uint64_t)))
        return false;

    /* This spares other runtimes the search for a name. */
    const struct dso *dso = location_in(unwinder->space, caller.registers[arch->pc], false).dso;
    return dso && !dso->anonymous && starts_with(name_of(unwinder, location), "py::");
}

/* Most code without unwind tables keeps a frame pointer. The PLT that lld writes has neither. */
static bool step_without_rule(struct unwinder *unwinder, const struct location *location)
{
    struct thread_state *thread = &unwinder->thread;

    if (!location->dso || thread->arch != arch_registers("x86_64"))
        return cfi_step_by_frame_pointer(thread);
    if (location->dso->anonymous && is_python_stub(unwinder, location))
        return cfi_step_over_stub(thread, sizeof(uint64_t));
    if (!location->dso->anonymous && !location->is_return_address &&
        ends_with(name_of(unwinder, location), "@plt"))
        return cfi_step_over_stub(thread, 0);
    return cfi_step_by_frame_pointer(thread);
}

static struct location location_of(const struct unwinder *unwinder, uint64_t pc, bool interrupted)
{
    struct location location = location_in(unwinder->space, pc, false);

    location.is_return_address = !interrupted;
    return location;
}

/* Late in an exec, the registers are still the old program's, but its stack is gone. */
static bool is_between_programs(const struct space *space, uint64_t pc)
{
    return space && space_find(space->before_exec, pc);
}

static enum chain_end append_frames(struct unwinder *unwinder)
{
    struct thread_state *thread = &unwinder->thread;
    bool interrupted = true;
    bool guessed = false;

    for (int depth = 0; depth < MAX_FRAMES; depth++) {
        uint64_t pc = thread->registers[thread->arch->pc];

        if (!pc && depth) /* how some runtimes mark the first frame */
            return CHAIN_WHOLE;
        if (!pc || pc >= PERF_CONTEXT_MAX || (guessed && !space_find(unwinder->space, pc)))
            return CHAIN_NO_CALLER;

        const struct cfi_rule *rule =
            unwinder->user->is_32_bit
                ? NULL
                : symbolizer_rule_in(unwinder->symbolizer, unwinder->space, pc, !interrupted);
        bool is_signal = rule && cfi_rule_is_signal(rule);

        if (interrupted || is_signal)
            buffer_append_u64(unwinder->chain, PERF_CONTEXT_USER);
        buffer_append_u64(unwinder->chain, pc);
        if (unwinder->user->is_32_bit)
            return CHAIN_NO_CALLER;
        if (!rule || !cfi_step(rule, thread)) {
            struct location location = location_of(unwinder, pc, interrupted);

            if (!depth && !location.dso && is_between_programs(unwinder->space, pc))
                return CHAIN_WHOLE;
            if (rule || !step_without_rule(unwinder, &location))
                return location.dso ? finish(unwinder, &location, rule) : CHAIN_NO_CALLER;
        }
        interrupted = is_signal;
        guessed = !rule;
    }
    return CHAIN_NO_CALLER;
}

/*
 * Go moves between stacks in functions whose unwind tables do not say so, while its frame pointers
 * lead across. So if the kernel's walk leaves the unwound frames for the root of a goroutine,
 * the walk is believed from there on.
 */
static bool rejoin_kernel_walk(struct unwinder *unwinder, size_t first)
{
    struct chain walked = unwinder->walked, unwound = chain_in(unwinder->chain);
    size_t shared = first, next = 0;

    for (size_t at = first; at < unwound.length && next < walked.length; at++) {
        if (unwound.words[at] == walked.words[next]) {
            shared = at + 1;
            next++;
        }
    }
    if (next < 2 || next == walked.length)
        return false;

    struct location root = location_in(unwinder->space, walked.words[walked.length - 1], false);
    for (size_t at = next - 1; at < walked.length; at++) {
        if (location_in(unwinder->space, walked.words[at], false).dso != root.dso)
            return false;
    }
    root.is_return_address = true;
    if (!root.dso || !location_is_goroutine_root(unwinder->symbolizer, &root))
        return false;
    buffer_truncate(unwinder->chain, shared * sizeof(uint64_t));
    buffer_append(unwinder->chain, walked.words + next, (walked.length - next) * sizeof(uint64_t));
    return true;
}

void unwind(struct symbolizer *symbolizer, const struct space *space, const struct user_state *user,
            struct chain recorded, struct buffer *chain)
{
    const struct arch_registers *arch = symbolizer_registers(symbolizer);
    struct chain walked = chain_user_part(recorded);
    bool can_unwind = arch && user->registers && !(user->is_32_bit && walked.length);
    size_t kept =
        can_unwind && walked.words ? recorded.length - walked.length - 1 : recorded.length;

    buffer_truncate(chain, 0);
    buffer_append(chain, recorded.words, kept * sizeof(uint64_t));
    if (!can_unwind)
        return;

    struct unwinder unwinder = {
        .symbolizer = symbolizer,
        .space = space,
        .user = user,
        .thread = sampled_state(arch, user),
        .walked = walked,
        .walk_was_cut = recorded.length > KERNEL_WALK_LIMIT,
        .chain = chain,
    };
    enum chain_end end = append_frames(&unwinder);

    if (!rejoin_kernel_walk(&unwinder, kept))
        chain_append_end(chain, end);
}
