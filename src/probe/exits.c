#include "probe/exits.h"

#include <dwarf.h>

#include "base/buffer.h"
#include "base/text.h"
#include "probe/instructions.h"
#include "probe/linkage.h"

#define MOST_PARTS 64
#define LONGEST_STACK_CHECK 8 /* instructions */

/* A function is one part, and those that the compiler split off as seldom run. */
struct body {
    struct binary *binary;
    ARRAY(struct address_range) parts;
    instruction_list code;
    struct exits exits;
};

enum frame_state {
    FRAME_UNKNOWN,
    FRAME_EMPTY, /* as at a function's entry */
    FRAME_IN_USE,
};

static enum frame_state frame_at(const struct binary *binary, uint64_t address)
{
    Dwarf_CFI *(*const tables[])(Dwfl_Module *, Dwarf_Addr *) = {dwfl_module_eh_cfi,
                                                                 dwfl_module_dwarf_cfi};

    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        AUTO_FREE Dwarf_Frame *frame = NULL;
        Dwarf_Addr bias = 0;
        Dwarf_CFI *table = tables[i](binary->module, &bias);
        Dwarf_Op *steps;
        size_t count;

        if (!table || dwarf_cfi_addrframe(table, address - bias, &frame) ||
            dwarf_frame_cfa(frame, &steps, &count))
            continue;
        return count == 1 && steps->atom == DW_OP_bregx && steps->number == ABI_STACK_REGISTER &&
                       steps->number2 == ABI_CALL_PUSHES
                   ? FRAME_EMPTY
                   : FRAME_IN_USE;
    }
    return FRAME_UNKNOWN;
}

static bool is_inside(const struct body *body, uint64_t address)
{
    array_each (part, &body->parts) {
        if (address >= part->start && address < part->end)
            return true;
    }
    return false;
}

static void add_part(struct body *body, uint64_t address)
{
    struct address_range part = binary_bounds(body->binary, address);

    if (is_inside(body, address))
        return;
    if (body->parts.count == MOST_PARTS || !part.end ||
        !instructions_decode(body->binary, part, &body->code))
        body->exits.is_complete = false;
    else
        array_push(&body->parts, part);
}

/* A `switch` or an exception can lead to one without any jump that names it. */
static void add_named_parts(struct body *body, const struct function *function)
{
    AUTO_FREE char *prefix = xformat("%s.cold", function->name);
    int namesakes = 0;

    array_each (other, &body->binary->functions)
        namesakes += strcmp(other->name, function->name) == 0;
    array_each (other, &body->binary->functions) {
        if (namesakes == 1 && starts_with(other->name, prefix))
            add_part(body, other->address);
    }
}

static bool is_part(const struct binary *binary, uint64_t target)
{
    const struct function *function = binary_function_at(binary, target);

    return function ? function_is_cold(function)
                    : frame_at(binary, target) == FRAME_IN_USE && !linkage_is_stub(binary, target);
}

static void add_exit(struct body *body, enum exit_kind kind, const struct instruction *instruction,
                     bool is_final)
{
    array_push(&body->exits.list, (struct exit){kind, instruction->address, instruction->target,
                                                is_final, instruction->flow == FLOW_INDEXED});
}

/* `target` is zero if the function is not in this binary. */
static void add_linked_call(struct body *body, const struct instruction *jump, uint64_t target)
{
    array_push(&body->exits.list,
               (struct exit){target ? EXIT_TAIL_CALL : EXIT_INDIRECT_CALL, jump->address, target,
                             .is_final = jump->flow != FLOW_BRANCH});
}

static void add_jump(struct body *body, const struct instruction *jump)
{
    const struct function *callee = binary_function_at(body->binary, jump->target);
    bool is_call = (callee && callee->address == jump->target) ||
                   frame_at(body->binary, jump->target) == FRAME_EMPTY ||
                   frame_at(body->binary, jump->address) == FRAME_EMPTY;

    if (linkage_is_stub(body->binary, jump->target))
        add_linked_call(body, jump, linkage_follow_stub(body->binary, jump->target));
    else if (is_call)
        add_exit(body, EXIT_TAIL_CALL, jump, jump->flow == FLOW_JUMP);
    else if (!is_inside(body, jump->target - 1)) /* which is how LLVM writes "unreachable" */
        body->exits.is_complete = false;
}

static bool table_leads_inside(const struct body *body, uint64_t table)
{
    AUTO_BUFFER struct buffer first = {0};

    return table &&
           binary_read(body->binary, (struct address_range){table, table + sizeof(table)},
                       &first) &&
           is_inside(body, *(const uint64_t *)first.bytes);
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

static void add_indirect_jump(struct body *body, const struct instruction *jump)
{
    if (jump->flow == FLOW_INDEXED &&
        (binary_is_go_at(body->binary, jump->address) || table_leads_inside(body, jump->target)))
        return;

    enum frame_state frame = frame_at(body->binary, jump->address);
    /* A `switch` has more than one pointer to go through. */
    if (jump->flow == FLOW_INDIRECT && jump->target && frame != FRAME_IN_USE)
        add_linked_call(body, jump, linkage_follow_slot(body->binary, jump->target));
    else if (frame != FRAME_IN_USE || follows_epilogue(body, jump))
        add_exit(body, EXIT_INDIRECT_CALL, jump, frame == FRAME_EMPTY);
}

static int compare_instructions(const void *a, const void *b)
{
    return COMPARE(((const struct instruction *)a)->address,
                   ((const struct instruction *)b)->address);
}

static bool jumps(const struct instruction *instruction)
{
    return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

static void examine(struct body *body, const struct instruction *instruction, uint64_t entry)
{
    struct exits *exits = &body->exits;
    uint64_t target = instruction->target;

    if (instruction->flow == FLOW_RETURN) {
        add_exit(body, EXIT_RETURN, instruction, true);
    } else if (instruction->flow == FLOW_CALL) {
        exits->makes_calls = true;
        /* A retpoline calls into itself, and its return is a jump. */
        exits->is_complete &= target == entry || !is_inside(body, target);
    } else if (instruction->flow == FLOW_INDEXED || instruction->flow == FLOW_INDIRECT) {
        add_indirect_jump(body, instruction);
    } else if (jumps(instruction) && !is_inside(body, target)) {
        add_jump(body, instruction);
    } else if (jumps(instruction)) {
        exits->loops_to_start |= target == entry;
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

struct exits exits_find(struct binary *binary, uint64_t entry)
{
    struct body body = {binary, .exits.is_complete = !linkage_is_stub(binary, entry)};
    const struct function *function = binary_function_at(binary, entry);

    add_part(&body, entry);
    if (function && !binary->is_go)
        add_named_parts(&body, function);
    /* The list grows on the way. */
    for (size_t i = 0; i < body.code.count && body.exits.is_complete; i++) {
        uint64_t target = body.code.items[i].target;

        if (jumps(&body.code.items[i]) && !is_inside(&body, target) && is_part(binary, target))
            add_part(&body, target);
    }
    array_sort(&body.code, compare_instructions);
    array_each (instruction, &body.code)
        examine(&body, instruction, entry);
    if (!body.exits.makes_calls && runs_off_its_end(&body.code))
        body.exits.is_complete = false;
    array_free(&body.parts);
    array_free(&body.code);
    return body.exits;
}

/* Whether the code there calls the runtime for a larger stack, and then starts the function over.
 */
static bool grows_stack(const instruction_list *code, uint64_t address)
{
    const struct instruction *at = instructions_find(code, address);
    int calls = 0;

    for (; at && at < code->items + code->count && at->flow <= FLOW_CALL; at++)
        calls += at->flow == FLOW_CALL;
    return calls == 1 && at < code->items + code->count && at->flow == FLOW_JUMP &&
           at->target == code->items[0].address;
}

uint64_t exits_true_entry(struct binary *binary, uint64_t entry)
{
    AUTO_ARRAY instruction_list code = {0};
    struct address_range bounds = binary_bounds(binary, entry);

    if (bounds.start != entry || !binary_is_go_at(binary, entry) ||
        !instructions_decode(binary, bounds, &code))
        return entry;
    for (size_t i = 0; i + 1 < MIN(code.count, LONGEST_STACK_CHECK); i++) {
        if (code.items[i].flow == FLOW_BRANCH && grows_stack(&code, code.items[i].target))
            entry = code.items[i + 1].address;
    }
    return entry;
}
