#include "threads/deduce.h"

#include "base/log.h"
#include "base/table.h"
#include "symbols/cfi.h"
#include "threads/calls.h"

#define SEARCHED_STACK (1 << 20)
/* Of the words on a stack that point into code. Each costs an unwinding. */
#define MOST_CANDIDATES 512
/* Stale frames, which earlier calls left in unused memory, join the true ones within so many. */
#define CHECKED_CALLERS 256

/* Whether a return address belongs above a function's frame. */
enum evidence {
    REFUTED,
    POSSIBLE, /* after a call through a pointer */
    CONFIRMED,
};

struct candidates {
    size_t offset; /* of the next, from the stack pointer */
    int left;
};

/* Zero if that is not known. */
static uint64_t function_at(const struct attempt *attempt, uint64_t address, bool is_return_address)
{
    struct location location = location_of_frame(attempt->space, address, is_return_address);
    AUTO_ARRAY frame_list frames = {0};

    symbolizer_add_frames(attempt->symbolizer, &location, HP_FUNCTIONS, &frames);

    const struct hp_frame *own = &frames.items[frames.count - 1];
    return own->has_function_start ? address - own->file_offset + own->function_start : 0;
}

static uint64_t function_of_frame(const struct attempt *attempt, size_t index)
{
    return function_at(attempt, attempt->frames.items[index], index > 0);
}

/* Where `caller` itself calls `callee` or jumps to it: the address after that, or zero. */
static uint64_t site_in(const struct attempt *attempt, uint64_t caller, uint64_t callee,
                        bool is_call)
{
    uint64_t site = call_find(attempt->glimpse, caller, callee, is_call);

    return site && function_at(attempt, site, true) == caller ? site : 0;
}

static enum evidence weigh(const struct attempt *attempt, uint64_t return_address, uint64_t callee)
{
    struct call call = call_before(attempt->glimpse, return_address);

    if (!call.target || !callee)
        return call.exists ? POSSIBLE : REFUTED;
    /* The function that was called may have ended in a jump. */
    return call.target == callee || site_in(attempt, call.target, callee, false) ? CONFIRMED
                                                                                 : REFUTED;
}

static bool are_callers_plausible(const struct attempt *attempt, size_t first)
{
    for (size_t i = first; i < MIN(attempt->frames.count, first + CHECKED_CALLERS); i++) {
        uint64_t address = attempt->frames.items[i];
        const struct cfi_rule *rule =
            symbolizer_rule_in(attempt->symbolizer, attempt->space, address, true);

        /* The return from a signal follows no call, and nor does a root that was planted. */
        if ((rule && cfi_rule_is_signal(rule)) || i + 1 == attempt->frames.count)
            break;
        if (weigh(attempt, address, function_of_frame(attempt, i - 1)) == REFUTED)
            return false;
    }
    return true;
}

/* The next word of the stack that points into code, with its place; or zero. */
static uint64_t next_candidate(struct attempt *attempt, struct candidates *candidates,
                               uint64_t *place)
{
    uint64_t mask = symbolizer_registers(attempt->symbolizer)->code_mask, word;
    size_t size = attempt->glimpse->is_stack_cut ? SEARCHED_STACK : attempt->glimpse->stack.size;

    while (candidates->left && candidates->offset < size) {
        *place = attempt->glimpse->sp + candidates->offset;
        candidates->offset += sizeof(word);
        if (!attempt_read(attempt, *place, &word))
            break;
        if (space_find(attempt->space, word & mask)) {
            candidates->left--;
            return word & mask;
        }
    }
    return 0;
}

static bool has_rule(const struct attempt *attempt, uint64_t address, bool is_return_address)
{
    return symbolizer_rule_in(attempt->symbolizer, attempt->space, address, is_return_address);
}

/*
 * Such code is a runtime's stub for a system call, or all of musl. The way out of musl is the
 * nearest call into it from code that has tables. The frames in between stay unknown.
 */
void deduce_way_out(struct attempt *attempt)
{
    const struct arch_registers *arch = symbolizer_registers(attempt->symbolizer);
    uint64_t pc = attempt->glimpse->pc, address, place;
    const struct dso *dso = location_in(attempt->space, pc, false).dso;
    struct candidates candidates = {.left = MOST_CANDIDATES};

    /* Only where a call pushes its return address does that tell the caller's stack pointer. */
    if (arch->link || !dso || dso->anonymous || space_is_32_bit(attempt->space) ||
        has_rule(attempt, pc, false))
        return;

    uint64_t leaf = function_at(attempt, pc, false);
    while ((address = next_candidate(attempt, &candidates, &place))) {
        uint64_t entry = call_before(attempt->glimpse, address).target;
        bool calls_leaf = entry && entry == leaf && place == attempt->glimpse->sp;

        if (!calls_leaf && (location_in(attempt->space, entry, false).dso != dso ||
                            has_rule(attempt, entry, false) || !has_rule(attempt, address, true)))
            continue;
        attempt->passed[attempt->passed_count++] = pc;
        if (entry != leaf)
            attempt->passed[attempt->passed_count++] = entry;
        attempt->registers[arch->pc] = address;
        attempt->registers[arch->sp] = place + sizeof(uint64_t);
        return;
    }
}

/* A frame pointer points at the word below a return address. The nearest that fits is taken. */
static uint64_t deduce_frame_pointer(struct attempt *attempt, unsigned fp)
{
    size_t known = attempt->frames.count;
    uint64_t callee = function_of_frame(attempt, known - 1), address, place, confirmed = 0;
    struct candidates candidates = {.left = MOST_CANDIDATES};

    while (callee && (address = next_candidate(attempt, &candidates, &place))) {
        attempt->registers[fp] = place - sizeof(uint64_t);

        bool is_whole = attempt_unwind(attempt);
        if (attempt->frames.count <= known || attempt->frames.items[known] != address)
            continue;

        enum evidence evidence = weigh(attempt, address, callee);
        bool may_be_true = evidence == CONFIRMED || (evidence == POSSIBLE && !confirmed);

        if (may_be_true && is_whole && are_callers_plausible(attempt, known + 1))
            return attempt->registers[fp];
        if (evidence == CONFIRMED && !confirmed)
            confirmed = attempt->registers[fp];
    }
    return confirmed;
}

/* Returns whether the stack is whole without that register. */
static bool unwind_with_frame_pointer(struct attempt *attempt)
{
    unsigned fp = symbolizer_registers(attempt->symbolizer)->fp;

    attempt->registers[fp] = REGISTER_UNKNOWN;
    if (attempt_unwind(attempt))
        return true;
    attempt->registers[fp] = deduce_frame_pointer(attempt, fp) ?: REGISTER_UNKNOWN;
    attempt_unwind(attempt);
    return false;
}

/*
 * The stack does not have the leaf's caller. But it has a call of some function that calls the
 * leaf. Returns zero if two such functions would each make sense of the stack.
 */
static uint64_t deduce_link_register(struct attempt *attempt, unsigned link)
{
    uint64_t leaf = function_of_frame(attempt, 0), address, place, found = 0;
    struct candidates candidates = {.left = MOST_CANDIDATES};
    struct table explained = {0}; /* the return addresses in the stack that was found */

    while (leaf && (address = next_candidate(attempt, &candidates, &place))) {
        uint64_t caller = call_before(attempt->glimpse, address).target;
        uint64_t site = caller ? site_in(attempt, caller, leaf, true) : 0;

        if (!site || site == found || table_get(&explained, address))
            continue;
        attempt->registers[link] = site;

        bool is_exact = unwind_with_frame_pointer(attempt);
        if (attempt->frames.count < 3 || attempt->frames.items[2] != address ||
            !(is_exact || are_callers_plausible(attempt, 3)))
            continue;
        if (found) {
            found = 0;
            break;
        }
        found = site;
        array_each (frame, &attempt->frames)
            table_put(&explained, *frame, attempt);
    }
    table_free(&explained);
    return found;
}

static bool needs_link_register(const struct attempt *attempt)
{
    const struct cfi_rule *rule =
        symbolizer_rule_in(attempt->symbolizer, attempt->space, attempt->glimpse->pc, false);

    return attempt->frames.count == 1 && rule && cfi_rule_keeps_return_register(rule);
}

void deduce_registers(struct attempt *attempt)
{
    unsigned link = symbolizer_registers(attempt->symbolizer)->link;

    if (!attempt->frames.count || space_is_32_bit(attempt->space))
        return;
    log_detail("working out the registers of thread %d from its stack", attempt->glimpse->tid);
    if (link && needs_link_register(attempt))
        attempt->registers[link] = deduce_link_register(attempt, link) ?: REGISTER_UNKNOWN;
    unwind_with_frame_pointer(attempt);
}
