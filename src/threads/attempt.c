#include "threads/attempt.h"

#include "symbols/roots.h"
#include "symbols/unwind.h"

struct attempt attempt_new(const struct glimpse *glimpse, struct symbolizer *symbolizer,
                           const struct space *space)
{
    const struct arch_registers *arch = symbolizer_registers(symbolizer);
    struct attempt attempt = {.glimpse = glimpse, .symbolizer = symbolizer, .space = space};

    for (unsigned number = 0; number < arch->count; number++)
        attempt.registers[number] = REGISTER_UNKNOWN;
    attempt.registers[arch->sp] = glimpse->sp;
    attempt.registers[arch->pc] = glimpse->pc;
    return attempt;
}

void attempt_free(struct attempt *attempt)
{
    buffer_free(&attempt->chain);
    array_free(&attempt->frames);
}

bool attempt_read(struct attempt *attempt, uint64_t address, uint64_t *value)
{
    const struct glimpse *glimpse = attempt->glimpse;
    uint64_t start = address - address % sizeof(attempt->page.bytes);

    if (address % sizeof(*value))
        return false;
    if (address - glimpse->sp < glimpse->stack.size / sizeof(*value) * sizeof(*value)) {
        memcpy(value, glimpse->stack.bytes + (address - glimpse->sp), sizeof(*value));
        return true;
    }
    if (attempt->may_read_on && attempt->page.start != start) {
        attempt->page.start = start;
        attempt->page.size =
            glimpse_read(glimpse, start, attempt->page.bytes, sizeof(attempt->page.bytes));
        attempt->has_read_on |= attempt->page.size > 0;
    }
    if (address - attempt->page.start >= attempt->page.size)
        return false;
    memcpy(value, attempt->page.bytes + (address - start), sizeof(*value));
    return true;
}

static bool read_for_unwinder(void *attempt, uint64_t address, uint64_t *value)
{
    return attempt_read(attempt, address, value);
}

static void append_frames(struct attempt *attempt)
{
    struct unwind_start start = {
        .thread.arch = symbolizer_registers(attempt->symbolizer),
        .thread.read = read_for_unwinder,
        .thread.context = attempt,
        .is_in_call = attempt->passed_count > 0,
        .is_32_bit = space_is_32_bit(attempt->space),
        .wants_positions = true,
    };

    memcpy(start.thread.registers, attempt->registers, sizeof(attempt->registers));
    for (size_t i = 0; i < attempt->passed_count; i++) {
        buffer_append_u64(&attempt->chain, PERF_CONTEXT_USER);
        buffer_append_u64(&attempt->chain, attempt->passed[i]);
    }
    unwind_from(attempt->symbolizer, attempt->space, &start, &attempt->chain);
}

/* musl and Go have no unwind table to say that a thread begins there. */
static bool ends_at_root(const struct attempt *attempt)
{
    if (attempt->frames.count < 2)
        return false;

    const uint64_t *end = attempt->frames.items + attempt->frames.count;
    struct location last = location_of_frame(attempt->space, end[-1], true);
    if (!last.dso || symbolizer_rule(attempt->symbolizer, &last))
        return false;
    /* A nameless function of the C library is a root only if it has called the program. */
    if (location_is_libc_caller(&last))
        return location_in(attempt->space, end[-2], false).dso != last.dso;
    return location_is_root(attempt->symbolizer, &last);
}

bool attempt_unwind(struct attempt *attempt)
{
    buffer_truncate(&attempt->chain, 0);
    attempt->frames.count = 0;
    append_frames(attempt);

    struct chain chain = chain_in(&attempt->chain);
    size_t kept = 0;

    /* The unwinder takes an unknown link register for a return address. */
    for (size_t i = 0; i < chain.length && chain.words[i] != REGISTER_UNKNOWN; i++) {
        if (chain.words[i] < FIRST_POSITION)
            array_push(&attempt->frames, chain.words[i]);
        if (chain.words[i] < PERF_CONTEXT_MAX)
            kept = i + 1;
    }
    attempt->end = ends_at_root(attempt) ? CHAIN_WHOLE : chain_end_of(chain);
    buffer_truncate(&attempt->chain, kept * sizeof(uint64_t));
    chain_append_end(&attempt->chain, attempt->end);
    return attempt->end == CHAIN_WHOLE;
}
