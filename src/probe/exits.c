#include "probe/exits.h"

#include "probe/linkage.h"

static void add_exit(struct exits *exits, enum exit_kind kind, const struct instruction *at,
                     uint64_t target, bool is_final)
{
    array_push(&exits->list,
               (struct exit){kind, at->address, target, is_final, at->flow == FLOW_INDEXED});
}

static void add_jump(struct exits *exits, const struct body *body, const struct instruction *jump)
{
    const struct function *callee = binary_function_at(body->binary, jump->target);
    bool is_final = jump->flow == FLOW_JUMP;
    bool is_call = (callee && callee->address == jump->target) ||
                   frame_at(body->binary, jump->target).state == FRAME_EMPTY ||
                   frame_at(body->binary, jump->address).state == FRAME_EMPTY;

    if (linkage_is_stub(body->binary, jump->target))
        add_exit(exits, EXIT_LINKED_CALL, jump, linkage_slot_of_stub(body->binary, jump->target),
                 is_final);
    else if (is_call)
        add_exit(exits, EXIT_TAIL_CALL, jump, jump->target, is_final);
    else if (!body_has(body, jump->target - 1)) /* which is how LLVM writes "unreachable" */
        exits->is_complete = false;
}

static bool table_leads_inside(const struct body *body, uint64_t table)
{
    AUTO_BUFFER struct buffer first = {0};

    return table &&
           binary_read(body->binary, (struct address_range){table, table + sizeof(table)},
                       &first) &&
           body_has(body, *(const uint64_t *)first.bytes);
}

/* Some compilers do not describe epilogues, and their tables say that the frame is still there. */
static bool follows_epilogue(const struct body *body, const struct instruction *jump)
{
    for (const struct instruction *at = jump; at-- > body->code.items && at->flow == FLOW_NEXT;) {
        if (at->written >> ABI_STACK_REGISTER & 1)
            return !at->move_count || at->moves[at->move_count - 1].from.offset > 0;
    }
    return false;
}

static void add_indirect_jump(struct exits *exits, const struct body *body,
                              const struct instruction *jump)
{
    if (jump->flow == FLOW_INDEXED &&
        (binary_is_go_at(body->binary, jump->address) || table_leads_inside(body, jump->pointer)))
        return;

    struct frame frame = frame_at(body->binary, jump->address);
    /* A `switch` has more than one pointer to go through. */
    if (jump->flow == FLOW_INDIRECT && jump->pointer && frame.state != FRAME_IN_USE)
        add_exit(exits, EXIT_LINKED_CALL, jump, jump->pointer, true);
    else if (frame.state != FRAME_IN_USE || follows_epilogue(body, jump))
        add_exit(exits, EXIT_INDIRECT_CALL, jump, 0, frame.state == FRAME_EMPTY);
}

static void examine(struct exits *exits, const struct body *body,
                    const struct instruction *instruction)
{
    uint64_t target = instruction->target;

    if (instruction->flow == FLOW_RETURN) {
        add_exit(exits, EXIT_RETURN, instruction, 0, true);
    } else if (instruction->flow == FLOW_CALL) {
        exits->makes_calls = true;
        /* A retpoline calls into itself, and its return is a jump. */
        exits->is_complete &= target == body->entry || !body_has(body, target);
    } else if (instruction->flow == FLOW_INDEXED || instruction->flow == FLOW_INDIRECT) {
        add_indirect_jump(exits, body, instruction);
    } else if (instruction_jumps(instruction) && !body_has(body, target)) {
        add_jump(exits, body, instruction);
    } else if (instruction_jumps(instruction)) {
        /* Otherwise data was taken for code, and a probe might land inside an instruction. */
        exits->is_complete &=
            instructions_find(&body->code, target) || instructions_find(&body->code, target - 1);
    }
}

/* Assembly may run on into the next function. */
static bool runs_off_its_end(const instruction_list *code)
{
    size_t end = code->count;

    while (end && code->items[end - 1].flow == FLOW_PADDING)
        end--;
    return !end || code->items[end - 1].flow == FLOW_NEXT ||
           code->items[end - 1].flow == FLOW_BRANCH;
}

struct exits exits_find(const struct body *body)
{
    struct exits exits = {.is_complete = body->is_complete};

    array_each (instruction, &body->code)
        examine(&exits, body, instruction);
    if (!exits.makes_calls && runs_off_its_end(&body->code))
        exits.is_complete = false;
    /* Without a frame to tell by, a jump through a table may lead back into the function. */
    array_each (exit, &exits.list)
        exit->is_final &= !exit->may_be_switch || exits.makes_calls;
    return exits;
}
