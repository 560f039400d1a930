#include "probe/shortcut.h"

#include "probe/landings.h"
#include "probe/quirks.h"

#define STACK (1ULL << ABI_STACK_REGISTER)

/* Takes the instruction into the shortcut, unless a call might not get past it, or not unchanged.
 */
static bool pass(struct shortcut *shortcut, const struct instruction *instruction)
{
    const struct move *move = instruction->moves;

    if (!instruction->is_harmless)
        return false;
    shortcut->changed |= instruction->written & ~STACK;
    if (!(instruction->written & STACK))
        return true;
    if (instruction->move_count != 1 || move->size != sizeof(void *) || move->from.in_memory ||
        move->from.base != ABI_STACK_REGISTER || move->from.offset > 0 ||
        move->from.offset < -(int64_t)(INT16_MAX - shortcut->stack_depth))
        return false;
    shortcut->stack_depth -= move->from.offset;
    return true;
}

/* Where it leads is not known, but it can only be to where the frame is as large as at the jump. */
static bool may_jump_anywhere(const struct body *body, const struct instruction *jump,
                              unsigned stack_depth)
{
    if (!instruction_goes_through_table(jump) && (jump->flow != FLOW_INDIRECT || jump->pointer))
        return false;

    struct frame frame = frame_at(body->binary, jump->address);
    return frame.state != FRAME_IN_USE ||
           (frame.base == ABI_STACK_REGISTER && frame.offset <= stack_depth + ABI_CALL_PUSHES);
}

static bool has_other_way_in(const struct body *body, const struct shortcut *shortcut)
{
    struct address_range rest = {body->entry + 1, body->entry + shortcut->distance + 1};
    const struct binary *binary = body->binary;
    size_t next = array_partition(function, &binary->functions, function->address < rest.start);

    if (next < binary->functions.count && binary->functions.items[next].address < rest.end)
        return true;
    array_each (instruction, &body->code) {
        if (may_jump_anywhere(body, instruction, shortcut->stack_depth))
            return true;
    }
    return landings_may_be_in(body, rest);
}

struct shortcut shortcut_find(struct binary *binary, uint64_t entry)
{
    if (binary_is_go_at(binary, entry))
        return (struct shortcut){0};

    AUTO_BODY struct body body = body_read(binary, entry);
    const struct instruction *at = instructions_find(&body.code, entry);
    struct shortcut shortcut = {0};

    while (body.is_complete && at && !at->is_emulated && pass(&shortcut, at)) {
        uint64_t next = at + 1 < body.code.items + body.code.count ? at[1].address : 0;

        at = next > entry && next < body.parts.items[0].end ? at + 1 : NULL;
    }
    /* An emulated call leaves a shadow stack without its return address. */
    if (!at || !at->is_emulated || (at->flow == FLOW_CALL && quirks_has_shadow_stacks()))
        return (struct shortcut){0};
    shortcut.distance = at->address - entry;
    return shortcut.distance && !has_other_way_in(&body, &shortcut) ? shortcut
                                                                    : (struct shortcut){0};
}
