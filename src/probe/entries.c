#include "probe/entries.h"

#include "base/error.h"
#include "probe/variants.h"
#include "stream/probe_layout.h"

#define LONGEST_STACK_CHECK 8 /* instructions */

/* Whether the code there calls the runtime for a larger stack, and starts the function over. */
static bool grows_stack(const instruction_list *code, uint64_t address)
{
    const struct instruction *at = instructions_find(code, address);
    int calls = 0;

    for (; at && at < code->items + code->count && at->flow <= FLOW_CALL; at++)
        calls += at->flow == FLOW_CALL;
    return calls == 1 && at < code->items + code->count && at->flow == FLOW_JUMP &&
           at->target == code->items[0].address;
}

uint64_t entry_start(const struct body *body)
{
    const instruction_list *code = &body->code;
    uint64_t start = body->entry;

    if (!code->count || code->items[0].address != start || !binary_is_go_at(body->binary, start))
        return start;
    for (size_t i = 0; i + 1 < MIN(code->count, LONGEST_STACK_CHECK); i++) {
        if (code->items[i].flow == FLOW_BRANCH && grows_stack(code, code->items[i].target))
            start = code->items[i + 1].address;
    }
    return start;
}

static void add_trap(entry_traps *traps, struct entry_trap trap)
{
    array_each (known, traps) {
        if (known->address == trap.address) {
            known->role |= trap.role;
            return;
        }
    }
    array_push(traps, trap);
}

/* How far the instruction moves the stack pointer. */
static int64_t stack_step(const struct instruction *instruction)
{
    for (int i = 0; i < instruction->move_count; i++) {
        const struct move *move = &instruction->moves[i];

        if (move->to.base == ABI_STACK_REGISTER && !move->to.in_memory)
            return move->from.offset;
    }
    return 0;
}

/* Any later instruction of the same straight run serves as well as the first. */
static void add_way_out(entry_traps *traps, const struct body *body, uint64_t address,
                        int64_t stack_offset)
{
    const struct instruction *at = instructions_find(&body->code, address);

    if (!at || address == traps->items[0].address)
        return;
    while (at->takes_no_trap && at->flow <= FLOW_PADDING &&
           at + 1 < body->code.items + body->code.count)
        stack_offset -= stack_step(at++);
    add_trap(traps, (struct entry_trap){at->address, SITE_LEAVES_LOOP, stack_offset});
}

/* Marks what can run right after the instruction, other than the start. */
static void add_successors(entry_traps *traps, const struct body *body,
                           const struct instruction *from, const address_list *cases)
{
    AUTO_ARRAY address_list next = {0};
    bool goes_on = from->flow <= FLOW_CALL || from->flow == FLOW_BRANCH;

    if (goes_on && from + 1 < body->code.items + body->code.count)
        array_push(&next, from[1].address);
    if (instruction_jumps(from))
        array_push(&next, from->target);
    for (size_t i = 0; instruction_goes_through_table(from) && i < cases->count; i++)
        array_push(&next, cases->items[i]);
    array_each (address, &next)
        add_way_out(traps, body, *address, -stack_step(from));
}

static bool may_lead_to(const struct body *body, const struct instruction *jump,
                        const address_list *cases, uint64_t start)
{
    /* Assembly may have several entries, and those before this one call it by a jump. */
    if (jump->address >= body->parts.items[0].start && jump->address < body->entry)
        return false;
    if (!instruction_goes_through_table(jump))
        return instruction_jumps(jump) && jump->target == start;
    array_each (target, cases) {
        if (*target == start)
            return frame_at(body->binary, jump->address).state != FRAME_IN_USE;
    }
    return false;
}

entry_traps entry_traps_find(const struct body *body, bool may_miss_start)
{
    AUTO_ARRAY address_list cases = body_switch_targets(body);
    uint64_t start = entry_start(body);
    const struct instruction *first = instructions_find(&body->code, start);
    entry_traps traps = {0};

    array_push(&traps, (struct entry_trap){start, .role = SITE_OWN});
    if (!first || !body->parts.count)
        return traps;
    array_each (jump, &body->code) {
        if (!may_lead_to(body, jump, &cases, start))
            continue;
        traps.items[0].role |= SITE_HEADS_LOOP;
        add_trap(&traps, (struct entry_trap){jump->address, .role = SITE_LOOPS_BACK});
        add_successors(&traps, body, jump, &cases);
    }
    if (may_miss_start && traps.count > 1)
        add_successors(&traps, body, first, &cases);
    return traps;
}

bool entry_is_handover(const struct body *body, const struct instruction *instruction,
                       const entry_points *variants)
{
    return (instruction_jumps(instruction) || instruction->flow == FLOW_CALL) &&
           instruction->target != body->entry && variants_include(variants, instruction->target);
}

void entry_traps_add_handovers(entry_traps *traps, const struct body *body,
                               const entry_points *variants, address_list *reached)
{
    array_each (jump, &body->code) {
        if (!entry_is_handover(body, jump, variants))
            continue;
        array_push(reached, jump->target);
        add_trap(traps, (struct entry_trap){jump->address, SITE_LOOPS_BACK,
                                            jump->flow == FLOW_CALL ? -ABI_CALL_PUSHES : 0});
        if (jump->flow == FLOW_BRANCH && jump + 1 < body->code.items + body->code.count)
            add_way_out(traps, body, jump[1].address, 0);
    }
}

bool entry_heads_loop(const struct body *body)
{
    AUTO_ARRAY entry_traps traps = entry_traps_find(body, false);

    return traps.items[0].role & SITE_HEADS_LOOP;
}

int entry_traps_check(const struct body *body, const entry_traps *traps)
{
    array_each (trap, traps) {
        const struct instruction *at = instructions_find(&body->code, trap->address);

        /* Whether it takes a prefix on padding depends on the kernel. */
        if (at && at->takes_no_trap && at->flow != FLOW_PADDING)
            return fail("%s is atomic or has a prefix, so the kernel cannot trap there; probe a "
                        "caller, or another instruction as in FUNCTION+OFFSET",
                        trap == traps->items ? "its first instruction"
                                             : "it starts with a loop, of which a jump");
    }
    return 0;
}
