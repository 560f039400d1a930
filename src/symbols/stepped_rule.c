/*
 * A step checks what it reads, so it is tried on a real frame. The words that it reads there make
 * the rule. A second trial, with one register changed, shows which they are counted from.
 */
#include "symbols/stepped_rule.h"

#include "symbols/kernel_rule.h"

/* Beside the slots: the caller's address, its stack pointer and its frame pointer. */
#define MOST_READS (HP_MOST_SLOTS + 3)
#define ELSEWHERE (1ULL << 32)

struct read {
    uint64_t address, value;
    bool is_explained;
};

struct trial {
    const struct thread_state *real;
    struct thread_state caller;
    enum hp_step_outcome outcome;
    bool is_obscure; /* it has gone by more than its reads tell */
    struct read reads[MOST_READS];
    size_t read_count;
};

static const struct hp_unwind_rule asks = {.flags = HP_RULE_ASKS | HP_RULE_IS_STEPPED};

static bool note_read(void *context, uint64_t address, uint64_t *value)
{
    struct trial *trial = context;
    bool is_there = cfi_read_stack(trial->real, address, value);

    for (size_t i = 0; i < trial->read_count; i++) {
        if (trial->reads[i].address == address)
            return is_there;
    }
    if (is_there && trial->read_count < MOST_READS)
        trial->reads[trial->read_count++] = (struct read){address, *value, false};
    else
        trial->is_obscure = true;
    return is_there;
}

static void try_step(const struct stepper *stepper, const struct space *space,
                     const struct stepped_frame *frame, unsigned moved, uint64_t distance,
                     struct trial *trial)
{
    AUTO_BUFFER struct buffer frames = {0};
    struct stepping stepping = {space, &trial->caller, frame->is_in_call, .frames = &frames};

    *trial = (struct trial){.real = &frame->thread, .caller = frame->thread};
    trial->caller.stack_size = 0;
    trial->caller.read = note_read;
    trial->caller.context = trial;
    trial->caller.registers[moved] += distance;
    trial->outcome = stepper->step(stepper->context, &stepping);
    trial->is_obscure |= stepping.has_read_register;
}

static bool are_alike(const struct trial *one, const struct trial *other)
{
    unsigned sp = one->caller.arch->sp;

    for (size_t i = 0; i < one->read_count; i++) {
        if (one->reads[i].address != other->reads[i].address)
            return false;
    }
    return !other->is_obscure && one->outcome == other->outcome &&
           one->read_count == other->read_count &&
           (one->outcome != HP_STEP_TAKEN ||
            one->caller.registers[sp] == other->caller.registers[sp]);
}

/* Where a value was read, or zero. Of several places, `likely` is taken if it is one. */
static uint64_t explain(struct trial *trial, uint64_t value, uint64_t mask, uint64_t likely)
{
    struct read *found = NULL;

    for (struct read *read = trial->reads; read < trial->reads + trial->read_count; read++) {
        if (!read->is_explained && (read->value & mask) == value &&
            (!found || read->address == likely))
            found = read;
    }
    if (!found)
        return 0;
    found->is_explained = true;
    return found->address;
}

/* False if the caller's registers come from nowhere that the kernel knows of. */
static bool explain_caller(struct trial *trial, uint64_t base, struct hp_unwind_rule *rule)
{
    const struct arch_registers *arch = trial->real->arch;
    const uint64_t *own = trial->real->registers, *caller = trial->caller.registers;
    uint64_t pc_slot =
        explain(trial, caller[arch->pc], arch->code_mask, caller[arch->sp] - sizeof(uint64_t));
    uint64_t fp_slot = explain(trial, caller[arch->fp], UINT64_MAX, pc_slot - sizeof(uint64_t));
    uint64_t sp_slot =
        rule->flags & HP_RULE_FROM_FP ? explain(trial, caller[arch->sp], UINT64_MAX, 0) : 0;

    rule->flags |= (pc_slot ? 0 : HP_RULE_PC_IN_LINK) | (fp_slot ? 0 : HP_RULE_KEEPS_FP) |
                   (sp_slot ? HP_RULE_LOADS : 0);
    rule->pc_offset = (int64_t)(pc_slot - base);
    rule->fp_offset = (int64_t)(fp_slot - base);
    rule->sp_offset = (int64_t)((sp_slot ?: caller[arch->sp]) - base);
    return (pc_slot || (arch->link && caller[arch->pc] == (own[arch->link] & arch->code_mask))) &&
           (fp_slot || caller[arch->fp] == own[arch->fp]);
}

struct hp_unwind_rule stepped_rule_at(struct symbolizer *symbolizer, const struct space *space,
                                      const struct location *location,
                                      const struct stepped_frame *frame)
{
    const struct stepper *stepper = symbolizer_stepper(symbolizer, space);
    const struct arch_registers *arch = frame->thread.arch;
    struct hp_unwind_rule rule = {.flags = HP_RULE_IS_STEPPED};
    struct trial trial, changed;

    try_step(stepper, space, frame, arch->sp, 0, &trial);
    if (trial.outcome == HP_STEP_DECLINED && !trial.is_obscure && !trial.read_count)
        return kernel_rule_at(symbolizer, location);
    if (trial.is_obscure || trial.outcome == HP_STEP_DECLINED || trial.outcome == HP_STEP_IS_LOST)
        return asks;
    try_step(stepper, space, frame, arch->fp, ELSEWHERE, &changed);
    if (!are_alike(&trial, &changed)) {
        rule.flags |= HP_RULE_FROM_FP;
        try_step(stepper, space, frame, arch->sp, -2 * sizeof(uint64_t), &changed);
        if (!are_alike(&trial, &changed))
            return asks;
    }

    uint64_t base = frame->thread.registers[rule.flags & HP_RULE_FROM_FP ? arch->fp : arch->sp];
    if (trial.outcome == HP_STEP_IS_ROOT)
        rule.flags |= HP_RULE_IS_ROOT;
    else if (!explain_caller(&trial, base, &rule))
        return asks;
    for (size_t i = 0; i < trial.read_count; i++) {
        if (trial.reads[i].is_explained)
            continue;
        if (rule.slot_count == HP_MOST_SLOTS)
            return asks;
        rule.slots[rule.slot_count++] = (int64_t)(trial.reads[i].address - base);
    }
    return rule;
}
