#include "symbols/unwind.h"

#include "base/text.h"
#include "symbols/roots.h"

/* More than the largest copy of a stack can hold, unless its unwind tables go round in circles. */
#define MAX_FRAMES 8192
/* A frame pointer further than this above the stack pointer is something else. */
#define LARGEST_FRAME (8 << 20)
/* Few frames of a runtime's code are larger. */
#define LARGEST_STEP 4096

struct unwinder {
    struct symbolizer *symbolizer;
    const struct space *space;
    const struct unwind_start *start;
    struct thread_state thread;
    struct buffer *chain;
};

static struct thread_state sampled_state(const struct arch_registers *arch,
                                         const struct user_state *user)
{
    struct thread_state thread = {
        .arch = arch, .stack = user->stack, .stack_size = user->stack_size, .time = user->time};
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
    struct thread_state walker = unwinder->start->thread;
    struct chain walked = unwinder->start->walked;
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
    struct chain walked = unwinder->start->walked;

    for (size_t at = caller_in_walk(unwinder); at < walked.length; at++) {
        struct location location = location_of_frame(unwinder->space, walked.words[at], true);

        /* A runtime's code may keep anything in its frame pointer. */
        if (!location.dso ||
            (location.dso->anonymous && symbolizer_stepper(unwinder->symbolizer, unwinder->space)))
            break;
        buffer_append_u64(unwinder->chain, location.address);

        const struct cfi_rule *rule = symbolizer_rule(unwinder->symbolizer, &location);
        bool is_last = at + 1 == walked.length && !unwinder->start->walk_was_cut;

        rule = rule && cfi_rule_is_go(rule) ? NULL : rule;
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

    if (rule ? cfi_rule_is_outermost(rule)
             : !fp && location_may_be_root(unwinder->symbolizer, location))
        return CHAIN_WHOLE;

    bool is_too_deep = unwinder->start->is_cut && (rule || fp - sp < LARGEST_FRAME);
    enum chain_end end = is_too_deep ? CHAIN_TOO_DEEP : CHAIN_NO_CALLER;

    return !rule || cfi_rule_is_go(rule) || cfi_rule_uses_frame_pointer(rule, thread->arch)
               ? follow_kernel_walk(unwinder, end)
               : end;
}

static const char *name_of(struct symbolizer *symbolizer, const struct location *location)
{
    return symbolizer_name(symbolizer, location).symbol ?: "";
}

/* Under -X perf, Python 3.12 calls its interpreter through stubs that only align the stack. */
bool unwind_may_be_python_stub(struct symbolizer *symbolizer, const struct location *location)
{
    return location->dso && location->dso->anonymous && !symbolizer_registers(symbolizer)->link &&
           starts_with(name_of(symbolizer, location), "py::");
}

static bool is_python_stub(const struct unwinder *unwinder, const struct location *location)
{
    const struct thread_state *thread = &unwinder->thread;
    const struct arch_registers *arch = thread->arch;
    struct thread_state caller = *thread;

    if (!location->is_return_address || !location->dso || !location->dso->anonymous ||
        thread->registers[arch->fp] == thread->registers[arch->sp] ||
        !cfi_step_over_stub(&caller, sizeof(uint64_t)))
        return false;

    /* This spares other runtimes the search for a name. */
    const struct dso *dso = location_in(unwinder->space, caller.registers[arch->pc], false).dso;
    return dso && !dso->anonymous && unwind_may_be_python_stub(unwinder->symbolizer, location);
}

/* Most code without unwind tables keeps a frame pointer. The PLT that lld writes has neither. */
enum unwind_guess unwind_guess(struct symbolizer *symbolizer, const struct location *location)
{
    if (!location->dso || location->dso->anonymous)
        return GUESS_FRAME_POINTER;
    if (location->is_return_address)
        return location_is_fiber_root(symbolizer, location) ? GUESS_ROOT : GUESS_FRAME_POINTER;
    return ends_with(name_of(symbolizer, location), "@plt") ? GUESS_NO_FRAME : GUESS_FRAME_POINTER;
}

static bool step_by_guess(struct unwinder *unwinder, const struct location *location,
                          enum unwind_guess guess)
{
    if (guess == GUESS_NO_FRAME)
        return cfi_step_over_stub(&unwinder->thread, 0);
    if (is_python_stub(unwinder, location))
        return cfi_step_over_stub(&unwinder->thread, sizeof(uint64_t));
    return cfi_step_by_frame_pointer(&unwinder->thread);
}

/* Late in an exec, the registers are still the old program's, but its stack is gone. */
static bool is_between_programs(const struct space *space, uint64_t pc)
{
    return space && space_find(space->before_exec, pc);
}

static void append_address(struct unwinder *unwinder, uint64_t address, bool is_exact)
{
    const struct thread_state *thread = &unwinder->thread;

    if (is_exact)
        buffer_append_u64(unwinder->chain, PERF_CONTEXT_USER);
    buffer_append_u64(unwinder->chain, address);
    if (unwinder->start->wants_positions)
        buffer_append_u64(unwinder->chain, chain_position(thread->registers[thread->arch->sp]));
}

/* The address of generated code gives way to the frames that it stands for, if any. */
static enum hp_step_outcome step_by_runtime(struct unwinder *unwinder,
                                            const struct location *location)
{
    const struct stepper *stepper = symbolizer_stepper(unwinder->symbolizer, unwinder->space);
    struct buffer *chain = unwinder->chain;
    stepped_frames *stepped = unwinder->start->stepped;
    size_t size = chain->size;
    bool is_plain = location->dso && location->dso->anonymous && !unwinder->start->wants_positions;

    if (!stepper)
        return HP_STEP_DECLINED;
    is_plain = is_plain && stepper->names(stepper->context, unwinder->space);
    if (stepped)
        array_push(stepped, (struct stepped_frame){unwinder->thread, location->is_return_address});
    if (is_plain)
        buffer_truncate(chain, size - sizeof(uint64_t));

    struct stepping stepping = {unwinder->space, &unwinder->thread, location->is_return_address,
                                .may_go_on = is_plain && !stepped, .frames = chain};
    enum hp_step_outcome outcome = stepper->step(stepper->context, &stepping);

    if (chain->size < size && outcome != HP_STEP_TAKEN)
        buffer_append_u64(chain, location->address);
    return outcome;
}

static bool is_near_cut(const struct unwinder *unwinder)
{
    const struct thread_state *thread = &unwinder->thread;
    uint64_t used = thread->registers[thread->arch->sp] - thread->stack_start;

    return unwinder->start->is_cut && used + LARGEST_STEP > thread->stack_size;
}

/* Appends a frame that has no rule. Returns whether there is a caller, and else sets `end`. */
static bool pass_without_rule(struct unwinder *unwinder, const struct location *location,
                              bool is_first, enum chain_end *end)
{
    enum unwind_guess guess = is_first && unwinder->start->is_at_entry
                                  ? GUESS_NO_FRAME
                                  : unwind_guess(unwinder->symbolizer, location);

    append_address(unwinder, location->address,
                   !location->is_return_address || guess == GUESS_ROOT);
    *end = CHAIN_WHOLE;
    if (guess == GUESS_ROOT ||
        (is_first && !location->dso && is_between_programs(unwinder->space, location->address)))
        return false;

    enum hp_step_outcome outcome = step_by_runtime(unwinder, location);

    if (outcome == HP_STEP_IS_LOST)
        *end = is_near_cut(unwinder) ? CHAIN_TOO_DEEP : CHAIN_NO_CALLER;
    if (outcome != HP_STEP_DECLINED)
        return outcome == HP_STEP_TAKEN;
    if (step_by_guess(unwinder, location, guess))
        return true;
    *end = location->dso ? finish(unwinder, location, NULL) : CHAIN_NO_CALLER;
    return false;
}

static enum chain_end append_frames(struct unwinder *unwinder)
{
    const struct unwind_start *start = unwinder->start;
    struct thread_state *thread = &unwinder->thread;
    bool interrupted = !start->is_in_call;
    bool guessed = false;

    for (int depth = 0; depth < MAX_FRAMES; depth++) {
        uint64_t pc = thread->registers[thread->arch->pc];

        if (!pc && depth) /* how some runtimes mark the first frame */
            return CHAIN_WHOLE;
        if (!pc || pc >= PERF_CONTEXT_MAX || (guessed && !space_find(unwinder->space, pc)))
            return CHAIN_NO_CALLER;
        if (start->is_32_bit) {
            append_address(unwinder, pc, true);
            return CHAIN_NO_CALLER;
        }

        const struct cfi_rule *rule =
            symbolizer_rule_in(unwinder->symbolizer, unwinder->space, pc, !interrupted);
        bool is_signal = rule && cfi_rule_is_signal(rule);

        if (rule)
            append_address(unwinder, pc, interrupted || is_signal);
        if (!rule || !cfi_step(rule, thread)) {
            struct location location = location_of_frame(unwinder->space, pc, !interrupted);
            enum chain_end end;

            if (rule)
                return finish(unwinder, &location, rule);
            if (!pass_without_rule(unwinder, &location, !depth, &end))
                return end;
        }
        interrupted = is_signal;
        guessed = !rule;
    }
    return CHAIN_NO_CALLER;
}

void unwind_from(struct symbolizer *symbolizer, const struct space *space,
                 const struct unwind_start *start, struct buffer *chain)
{
    struct unwinder unwinder = {symbolizer, space, start, start->thread, chain};

    chain_append_end(chain, append_frames(&unwinder));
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

    const struct unwind_start start = {
        .thread = sampled_state(arch, user),
        .is_32_bit = user->is_32_bit,
        .is_cut = user->is_full,
        .walked = walked,
        .walk_was_cut = recorded.length > KERNEL_WALK_LIMIT,
    };
    unwind_from(symbolizer, space, &start, chain);
}
