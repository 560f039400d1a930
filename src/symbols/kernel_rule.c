/*
 * A rule is not translated but tried, so that it has only one reader. Each register of a made-up
 * thread, and each word that is read, has a value far from all others. The caller's registers then
 * show what they were made from.
 */
#include "symbols/kernel_rule.h"

#include "symbols/roots.h"
#include "symbols/unwind.h"

#define SPACING (1ULL << 40)
#define MOST_READS 40

/* The value of each is so many times SPACING. The frame pointer has to lie above the stack's. */
enum origin {
    FROM_SP = 1,
    FROM_FP,
    FROM_LINK,
    FROM_OTHER = 8,
    FROM_FIRST_READ = 128,
};

struct term {
    uint64_t origin;
    int64_t offset;
};

struct trial {
    uint64_t skew; /* added to each origin, to show up what is more than a sum */
    uint64_t reads[MOST_READS];
    size_t read_count;
};

struct step {
    const struct arch_registers *arch;
    uint64_t pc;
    const struct cfi_rule *rule;
    enum unwind_guess guess; /* if there is no rule */
};

static const struct hp_unwind_rule asks = {.flags = HP_RULE_ASKS};

const struct hp_unwind_rule kernel_rule_of_python_stub = {
    .flags = HP_RULE_IS_STUB, .sp_offset = 2 * sizeof(uint64_t), .pc_offset = sizeof(uint64_t)};

static uint64_t value_of(const struct trial *trial, uint64_t origin)
{
    return origin * SPACING + trial->skew;
}

static struct term term_of(const struct trial *trial, uint64_t value)
{
    uint64_t origin = (value + SPACING / 2) / SPACING;

    return (struct term){origin, (int64_t)(value - value_of(trial, origin))};
}

static bool note_read(void *context, uint64_t address, uint64_t *value)
{
    struct trial *trial = context;
    size_t at = 0;

    while (at < trial->read_count && trial->reads[at] != address)
        at++;
    if (at == MOST_READS)
        return false;
    trial->reads[at] = address;
    trial->read_count = MAX(trial->read_count, at + 1);
    *value = value_of(trial, FROM_FIRST_READ + at);
    return true;
}

/* Where a term was read from. Its origin is zero if it was not read. */
static struct term address_of(const struct trial *trial, struct term term)
{
    size_t at = term.origin - FROM_FIRST_READ;

    return at < trial->read_count ? term_of(trial, trial->reads[at]) : (struct term){0};
}

static bool take_step(const struct step *step, struct trial *trial, struct thread_state *thread)
{
    const struct arch_registers *arch = step->arch;

    *thread = (struct thread_state){.arch = arch, .read = note_read, .context = trial};
    for (unsigned i = 0; i < arch->count; i++)
        thread->registers[i] = value_of(trial, FROM_OTHER + i);
    if (arch->link)
        thread->registers[arch->link] = value_of(trial, FROM_LINK);
    thread->registers[arch->sp] = value_of(trial, FROM_SP);
    thread->registers[arch->fp] = value_of(trial, FROM_FP);
    thread->registers[arch->pc] = step->pc; /* the rule of a PLT depends on it */
    if (step->rule)
        return cfi_step(step->rule, thread);
    return step->guess == GUESS_NO_FRAME ? cfi_step_over_stub(thread, 0)
                                         : cfi_step_by_frame_pointer(thread);
}

static struct hp_unwind_rule try_step(const struct step *step, uint64_t skew)
{
    struct trial trial = {.skew = skew};
    struct thread_state caller;

    if (!take_step(step, &trial, &caller))
        return asks;

    struct term sp = term_of(&trial, caller.registers[step->arch->sp]);
    struct term pc = term_of(&trial, caller.registers[step->arch->pc]);
    struct term fp = term_of(&trial, caller.registers[step->arch->fp]);
    struct term link = term_of(&trial, caller.registers[step->arch->link]);
    struct term pc_slot = address_of(&trial, pc), fp_slot = address_of(&trial, fp);
    bool loads = sp.origin >= FROM_FIRST_READ;
    struct term base = loads ? address_of(&trial, sp) : sp;
    bool is_in_link = pc.origin == FROM_LINK, keeps_fp = fp.origin == FROM_FP;
    bool pc_via_load = loads && pc_slot.origin == sp.origin;
    bool fp_via_load = loads && fp_slot.origin == sp.origin;

    if ((base.origin != FROM_SP && base.origin != FROM_FP) || pc.offset || fp.offset ||
        !(is_in_link || pc_via_load || pc_slot.origin == base.origin) ||
        !(keeps_fp || fp_via_load || fp_slot.origin == base.origin))
        return asks;
    return (struct hp_unwind_rule){
        .flags = (base.origin == FROM_FP ? HP_RULE_FROM_FP : 0) | (loads ? HP_RULE_LOADS : 0) |
                 (pc_via_load ? HP_RULE_PC_VIA_LOAD : 0) | (fp_via_load ? HP_RULE_FP_VIA_LOAD : 0) |
                 (is_in_link ? HP_RULE_PC_IN_LINK : 0) | (keeps_fp ? HP_RULE_KEEPS_FP : 0),
        .sp_offset = base.offset,
        .sp_addend = loads ? sp.offset : 0,
        .pc_offset = pc_slot.offset,
        .fp_offset = fp_slot.offset,
        .link_offset = step->arch->link ? address_of(&trial, link).offset : 0,
    };
}

static struct hp_unwind_rule rule_for(const struct step *step)
{
    struct hp_unwind_rule rule = try_step(step, 0), skewed = try_step(step, sizeof(uint64_t));

    return memcmp(&rule, &skewed, sizeof(rule)) == 0 ? rule : asks;
}

struct hp_unwind_rule kernel_rule_at(struct symbolizer *symbolizer, const struct location *location)
{
    struct step step = {symbolizer_registers(symbolizer), location->address,
                        .rule = symbolizer_rule(symbolizer, location)};

    if (step.rule && cfi_rule_is_outermost(step.rule))
        return (struct hp_unwind_rule){.flags = HP_RULE_IS_ROOT};
    if (!step.rule)
        step.guess = unwind_guess(symbolizer, location);
    if (step.guess == GUESS_ROOT)
        return (struct hp_unwind_rule){.flags = HP_RULE_IS_ROOT | HP_RULE_IS_EXACT};

    struct hp_unwind_rule rule = rule_for(&step);
    if (step.rule && cfi_rule_is_signal(step.rule))
        rule.flags |= HP_RULE_IS_EXACT | HP_RULE_INTERRUPTS;
    if (!step.rule && step.guess == GUESS_FRAME_POINTER)
        rule.flags |= HP_RULE_IS_GUESSED;
    if (!step.rule && location_may_be_root(symbolizer, location))
        rule.flags |= HP_RULE_MAY_BE_ROOT;
    return rule;
}

struct hp_unwind_rule kernel_rule_at_entry(const struct arch_registers *arch)
{
    return rule_for(&(struct step){.arch = arch, .guess = GUESS_NO_FRAME});
}
