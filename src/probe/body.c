#include "probe/body.h"

#include <dwarf.h>

#include "base/text.h"
#include "probe/linkage.h"

#define MOST_PARTS 64

struct frame frame_at(struct binary *binary, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *rules = binary_frame_rules(binary, address);
    Dwarf_Op *steps;
    size_t count;

    if (!rules || dwarf_frame_cfa(rules, &steps, &count))
        return (struct frame){FRAME_UNKNOWN, .base = NO_REGISTER};
    if (count != 1 || steps->atom != DW_OP_bregx)
        return (struct frame){FRAME_IN_USE, .base = NO_REGISTER};

    bool is_empty = steps->number == ABI_STACK_REGISTER && steps->number2 == ABI_CALL_PUSHES;
    return (struct frame){is_empty ? FRAME_EMPTY : FRAME_IN_USE, (int)steps->number,
                          (int64_t)steps->number2};
}

bool body_has(const struct body *body, uint64_t address)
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

    if (body_has(body, address))
        return;
    if (body->parts.count == MOST_PARTS || !part.end ||
        !instructions_decode(body->binary, part, &body->code))
        body->is_complete = false;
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

static bool is_part(struct binary *binary, uint64_t target)
{
    const struct function *function = binary_function_at(binary, target);

    return function
               ? function_is_cold(function)
               : frame_at(binary, target).state == FRAME_IN_USE && !linkage_is_stub(binary, target);
}

static int compare_instructions(const void *a, const void *b)
{
    return COMPARE(((const struct instruction *)a)->address,
                   ((const struct instruction *)b)->address);
}

struct body body_read(struct binary *binary, uint64_t entry)
{
    struct body body = {binary, entry, .is_complete = !linkage_is_stub(binary, entry)};
    const struct function *function = binary_function_at(binary, entry);

    add_part(&body, entry);
    if (function && !function->is_go)
        add_named_parts(&body, function);
    /* The list grows on the way. */
    for (size_t i = 0; i < body.code.count && body.is_complete; i++) {
        uint64_t target = body.code.items[i].target;

        if (instruction_jumps(&body.code.items[i]) && !body_has(&body, target) &&
            is_part(binary, target))
            add_part(&body, target);
    }
    array_sort(&body.code, compare_instructions);
    return body;
}

void body_free(struct body *body)
{
    array_free(&body->parts);
    array_free(&body->code);
}

/* Linkers put the code that seldom runs before all other. */
static bool may_be_case(const struct body *body, uint64_t address)
{
    if (body_has(body, address))
        return instructions_find(&body->code, address);
    return address < body->entry && !binary_function_at(body->binary, address) &&
           binary_bounds(body->binary, address).end;
}

/* It holds addresses, or else distances from its own start. */
static void read_table(const struct body *body, uint64_t table, bool is_relative,
                       address_list *targets)
{
    size_t size = is_relative ? sizeof(int32_t) : sizeof(uint64_t);

    for (uint64_t at = table;; at += size) {
        AUTO_BUFFER struct buffer entry = {0};

        if (!binary_read(body->binary, (struct address_range){at, at + size}, &entry))
            return;

        uint64_t target =
            is_relative ? table + *(const int32_t *)entry.bytes : *(const uint64_t *)entry.bytes;
        if (!may_be_case(body, target))
            return;
        array_push(targets, target);
    }
}

address_list body_switch_targets(const struct body *body)
{
    address_list targets = {0};
    bool has_switch = false;

    array_each (instruction, &body->code)
        has_switch |= instruction_goes_through_table(instruction);
    array_each (instruction, &body->code) {
        if (has_switch && instruction->pointer && instruction->flow != FLOW_CALL) {
            read_table(body, instruction->pointer, true, &targets);
            read_table(body, instruction->pointer, false, &targets);
        }
    }
    return targets;
}
