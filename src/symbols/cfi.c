#include "symbols/cfi.h"

#include <dwarf.h>
#include <string.h>

#include "base/memory.h"

/* Compilers and the C library need five at most. */
#define EXPRESSION_DEPTH 16

enum recipe_kind {
    SAVED_ON_STACK, /* at the frame's address plus `offset` */
    FROM_REGISTER,  /* `source` plus `offset` */
    BY_EXPRESSION,
};

/* How to recover one value. */
struct recipe {
    uint8_t kind; /* enum recipe_kind */
    uint8_t target, source;
    bool is_address; /* the expression gives the place of the value */
    uint32_t length;
    union {
        uint64_t offset;
        const Dwarf_Op *operations;
    };
};

struct cfi_rule {
    struct recipe frame_address; /* the caller's stack pointer */
    uint8_t return_register;
    bool is_signal;
    bool is_outermost;
    bool is_go;
    struct cfi_reach reach;
    uint8_t count;
    struct recipe registers[]; /* those that the function has changed */
};

bool cfi_read_stack(const struct thread_state *thread, uint64_t address, uint64_t *value)
{
    uint64_t at = address - thread->stack_start;

    if (at >= thread->stack_size || thread->stack_size - at < sizeof(*value))
        return thread->read && thread->read(thread->context, address, value);
    memcpy(value, thread->stack + at, sizeof(*value));
    return true;
}

static bool evaluate_operand(const Dwarf_Op *operation, const struct thread_state *thread,
                             uint64_t frame_address, uint64_t *value)
{
    unsigned atom = operation->atom;

    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        *value = atom - DW_OP_lit0;
    else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        *value = operation->number;
    else if (atom >= DW_OP_breg0 && atom < DW_OP_breg0 + MIN(thread->arch->count, 32))
        *value = thread->registers[atom - DW_OP_breg0] + operation->number;
    else if (atom == DW_OP_call_frame_cfa)
        *value = frame_address;
    else
        return false;
    return true;
}

static bool evaluate_binary(unsigned atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    // clang-format off
    case DW_OP_plus:  *left += right; return true;
    case DW_OP_minus: *left -= right; return true;
    case DW_OP_mul:   *left *= right; return true;
    case DW_OP_and:   *left &= right; return true;
    case DW_OP_or:    *left |= right; return true;
    case DW_OP_shl:   *left <<= right % 64; return true;
    case DW_OP_shr:   *left >>= right % 64; return true;
    case DW_OP_ge:    *left = (int64_t)*left >= (int64_t)right; return true;
    case DW_OP_lt:    *left = (int64_t)*left < (int64_t)right; return true;
    case DW_OP_drop:  return true;
    default:          return false;
        // clang-format on
    }
}

/* Enough of DWARF's stack machine for PLTs, signal frames, realigned stacks and OpenSSL. */
static bool evaluate(const struct recipe *recipe, const struct thread_state *thread,
                     uint64_t frame_address, uint64_t *value)
{
    uint64_t stack[EXPRESSION_DEPTH] = {0};
    size_t top = 0;

    for (uint32_t i = 0; i < recipe->length; i++) {
        const Dwarf_Op *operation = &recipe->operations[i];

        if (top + 1 == EXPRESSION_DEPTH)
            return false;
        if (evaluate_operand(operation, thread, frame_address, &stack[top + 1]))
            top++;
        else if (top > 1 && evaluate_binary(operation->atom, &stack[top - 1], stack[top]))
            top--;
        else if (operation->atom == DW_OP_plus_uconst)
            stack[top] += operation->number;
        else if (operation->atom != DW_OP_deref || !cfi_read_stack(thread, stack[top], &stack[top]))
            return false;
    }
    *value = stack[top];
    return top && (!recipe->is_address || cfi_read_stack(thread, *value, value));
}

static inline bool follow(const struct recipe *recipe, const struct thread_state *thread,
                          uint64_t frame_address, uint64_t *value)
{
    if (recipe->kind == SAVED_ON_STACK)
        return cfi_read_stack(thread, frame_address + recipe->offset, value);
    if (recipe->kind == BY_EXPRESSION)
        return evaluate(recipe, thread, frame_address, value);
    *value = thread->registers[recipe->source] + recipe->offset;
    return true;
}

/*
 * libdw words every rule as an expression. It builds the simple kinds in memory that does not last,
 * so those must be recognized here; any other belongs to the Dwarf_CFI.
 */
static bool translate(const Dwarf_Op *operations, size_t length, const struct arch_registers *arch,
                      struct recipe *recipe)
{
    const Dwarf_Op *first = &operations[0];
    const Dwarf_Op *last = &operations[length - 1];

    if (length == 1 && (first->atom == DW_OP_bregx || first->atom == DW_OP_regx)) {
        recipe->kind = FROM_REGISTER;
        recipe->source = first->number;
        recipe->offset = first->atom == DW_OP_bregx ? first->number2 : 0;
        return first->number < arch->count;
    }
    if (first->atom == DW_OP_call_frame_cfa &&
        (length == 1 || (length == 2 && last->atom == DW_OP_plus_uconst))) {
        recipe->kind = SAVED_ON_STACK;
        recipe->offset = length == 2 ? last->number : 0;
        return true;
    }
    recipe->kind = BY_EXPRESSION;
    recipe->operations = operations;
    recipe->length = length - (last->atom == DW_OP_stack_value);
    recipe->is_address &= last->atom != DW_OP_stack_value;
    return true;
}

static void add_register(struct cfi_rule *rule, Dwarf_Frame *frame, unsigned number,
                         const struct arch_registers *arch)
{
    struct recipe recipe = {.target = number, .is_address = true};
    Dwarf_Op scratch[3];
    Dwarf_Op *operations;
    size_t length;

    if (dwarf_frame_register(frame, (int)number, scratch, &operations, &length))
        return;
    /* Only for the return address is "undefined" believed: libdw says it of an untouched %rbx. */
    if (!length)
        rule->is_outermost |= operations && number == rule->return_register;
    else if (translate(operations, length, arch, &recipe) &&
             (recipe.kind != BY_EXPRESSION || operations != scratch))
        rule->registers[rule->count++] = recipe;
}

struct cfi_rule *cfi_rule_new(Dwarf_CFI *cfi, uint64_t address, const struct arch_registers *arch)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    struct cfi_rule head = {0};
    Dwarf_Op *operations;
    Dwarf_Addr start, end;
    size_t length;

    if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame))
        return NULL;

    unsigned return_register = dwarf_frame_info(frame, &start, &end, &head.is_signal);
    if (return_register >= arch->count || dwarf_frame_cfa(frame, &operations, &length) || !length ||
        !translate(operations, length, arch, &head.frame_address))
        return NULL;

    /* An expression may depend on the address. */
    if (head.frame_address.kind == FROM_REGISTER)
        head.reach =
            (struct cfi_reach){MIN(address - start, UINT16_MAX), MIN(end - address, UINT16_MAX)};

    struct cfi_rule *rule = xzalloc(sizeof(*rule) + arch->count * sizeof(struct recipe));
    *rule = head;
    rule->return_register = return_register;
    for (unsigned number = 0; number < arch->count; number++)
        add_register(rule, frame, number, arch);
    return xrealloc(rule, sizeof(*rule) + rule->count * sizeof(struct recipe));
}

struct cfi_rule *cfi_rule_new_for_sigreturn(const struct arch_registers *arch)
{
    struct cfi_rule *rule = xzalloc(sizeof(*rule) + arch->count * sizeof(struct recipe));

    *rule = (struct cfi_rule){
        .frame_address = {.kind = FROM_REGISTER, .source = arch->sp},
        .return_register = arch->pc,
        .is_signal = true,
        .count = arch->count,
    };
    for (unsigned i = 0; i < arch->count; i++)
        rule->registers[i] =
            (struct recipe){.kind = SAVED_ON_STACK,
                            .target = i,
                            .offset = arch->signal_frame + arch->signal_slot[i] * sizeof(uint64_t)};
    return rule;
}

struct cfi_rule *cfi_rule_new_for_root(void)
{
    struct cfi_rule *rule = xzalloc(sizeof(*rule));

    rule->is_outermost = true;
    return rule;
}

struct cfi_rule *cfi_rule_for_go(struct cfi_rule *rule, const struct arch_registers *arch)
{
    rule->is_go = true;
    if (rule->frame_address.offset == (arch->link ? 0 : sizeof(uint64_t)))
        return rule;
    /* There it lies below the frame, where a copy does not have it. */
    if (arch->link) {
        free(rule);
        return NULL;
    }
    rule = xrealloc(rule, sizeof(*rule) + (rule->count + 1) * sizeof(struct recipe));
    rule->registers[rule->count++] = (struct recipe){
        .kind = SAVED_ON_STACK, .target = arch->fp, .offset = -2 * sizeof(uint64_t)};
    return rule;
}

bool cfi_rule_is_go(const struct cfi_rule *rule)
{
    return rule->is_go;
}

struct cfi_reach cfi_rule_reach(const struct cfi_rule *rule)
{
    return rule->reach;
}

bool cfi_rule_is_signal(const struct cfi_rule *rule)
{
    return rule->is_signal;
}

bool cfi_rule_is_outermost(const struct cfi_rule *rule)
{
    return rule->is_outermost;
}

bool cfi_rule_keeps_return_register(const struct cfi_rule *rule)
{
    for (unsigned i = 0; i < rule->count; i++) {
        if (rule->registers[i].target == rule->return_register)
            return false;
    }
    return !rule->is_outermost && !rule->is_signal;
}

bool cfi_rule_uses_frame_pointer(const struct cfi_rule *rule, const struct arch_registers *arch)
{
    const struct recipe *saved_fp = NULL, *saved_pc = NULL;

    if (rule->frame_address.kind == FROM_REGISTER && rule->frame_address.source == arch->fp)
        return true;
    /* GCC for aarch64 keeps a frame pointer, but goes on describing the frame by the stack's. */
    for (const struct recipe *at = rule->registers; at < rule->registers + rule->count; at++) {
        if (at->kind == SAVED_ON_STACK && at->target == arch->fp)
            saved_fp = at;
        if (at->kind == SAVED_ON_STACK && at->target == rule->return_register)
            saved_pc = at;
    }
    return rule->return_register != arch->pc && saved_fp && saved_pc &&
           saved_pc->offset == saved_fp->offset + sizeof(uint64_t);
}

bool cfi_step(const struct cfi_rule *rule, struct thread_state *thread)
{
    const struct arch_registers *arch = thread->arch;
    uint64_t *registers = thread->registers;
    uint64_t values[ARCH_MAX_REGISTERS];
    uint64_t sp = registers[arch->sp];
    uint64_t pc = registers[arch->pc];
    uint64_t frame_address;

    if (rule->is_outermost || !follow(&rule->frame_address, thread, 0, &frame_address))
        return false;
    for (unsigned i = 0; i < rule->count; i++) {
        const struct recipe *recipe = &rule->registers[i];

        if (follow(recipe, thread, frame_address, &values[i]))
            continue;
        if (recipe->target == rule->return_register)
            return false;
        /* An epilogue has popped it, so its slot lies below what was copied. */
        values[i] = registers[recipe->target];
    }
    registers[arch->sp] = frame_address;
    for (unsigned i = 0; i < rule->count; i++)
        registers[rule->registers[i].target] = values[i];
    registers[arch->pc] = registers[rule->return_register] & arch->code_mask;
    return registers[arch->sp] > sp || (registers[arch->sp] == sp && registers[arch->pc] != pc) ||
           rule->is_signal;
}

/* Both architectures keep the caller's frame pointer, then the return address, where it points. */
bool cfi_step_by_frame_pointer(struct thread_state *thread)
{
    const struct arch_registers *arch = thread->arch;
    uint64_t *registers = thread->registers;
    uint64_t frame = registers[arch->fp], caller_frame, return_address;

    if (frame < registers[arch->sp] || !cfi_read_stack(thread, frame, &caller_frame) ||
        !cfi_read_stack(thread, frame + sizeof(frame), &return_address))
        return false;
    registers[arch->fp] = caller_frame;
    registers[arch->pc] = return_address & arch->code_mask;
    registers[arch->sp] = frame + 2 * sizeof(frame);
    return true;
}

bool cfi_step_over_stub(struct thread_state *thread, size_t pushed)
{
    const struct arch_registers *arch = thread->arch;
    uint64_t *registers = thread->registers;

    if (arch->link) {
        registers[arch->pc] = registers[arch->link] & arch->code_mask;
        registers[arch->sp] += pushed;
        return true;
    }
    if (!cfi_read_stack(thread, registers[arch->sp] + pushed, &registers[arch->pc]))
        return false;
    registers[arch->sp] += pushed + sizeof(uint64_t);
    return true;
}
