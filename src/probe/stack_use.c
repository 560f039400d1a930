#include "probe/stack_use.h"

#include "probe/body.h"
#include "probe/fetch.h"

static bool is_on_stack(const struct operand *operand)
{
    return operand->base == ABI_STACK_REGISTER || operand->base == ABI_FRAME_REGISTER;
}

/* Saving it in the frame is all that ordinary code does with it. */
static bool reads_link_register(const struct instruction *instruction)
{
    const struct place link = ABI_RETURN_ADDRESS;

    for (int i = 0; i < instruction->move_count; i++) {
        const struct move *move = &instruction->moves[i];

        if (move->from.base == link.base && !move->from.in_memory &&
            !(move->to.in_memory && move->to.base == ABI_STACK_REGISTER))
            return true;
    }
    return false;
}

bool reads_return_address(struct binary *binary, const struct instruction *instruction)
{
    if (!ABI_CALL_PUSHES)
        return reads_link_register(instruction);

    const struct operand *from = instruction->move_count ? &instruction->moves[0].from : NULL;
    bool may_pop =
        !from && instruction->flow == FLOW_NEXT && (instruction->written >> ABI_STACK_REGISTER & 1);

    if (!may_pop && !(from && from->in_memory && is_on_stack(from) && from->offset >= 0))
        return false;

    struct frame frame = frame_at(binary, instruction->address);
    if (frame.state == FRAME_UNKNOWN)
        return true;
    return may_pop ? frame.state == FRAME_EMPTY
                   : from->base == frame.base && from->offset == frame.offset - ABI_CALL_PUSHES;
}

bool switches_stacks(struct binary *binary, const struct instruction *instruction)
{
    for (int i = 0; i < instruction->move_count; i++) {
        const struct move *move = &instruction->moves[i];

        if (move->to.base != ABI_STACK_REGISTER || move->to.in_memory ||
            (is_on_stack(&move->from) && !move->from.in_memory))
            continue;

        /* A frame of varying size is held by another register, and is given back like this. */
        struct frame frame = frame_at(binary, instruction->address);
        return frame.state != FRAME_IN_USE || frame.base == ABI_STACK_REGISTER;
    }
    return false;
}
