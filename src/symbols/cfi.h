/* Call frame information: how to get from a function's registers to its caller's. */
#pragma once

#include <elfutils/libdw.h>

#include "base/arch.h"

/* A thread, as far as a sample tells. */
struct thread_state {
    const struct arch_registers *arch;
    uint64_t registers[ARCH_MAX_REGISTERS];
    const char *stack;
    uint64_t stack_start, stack_size;
    uint64_t time; /* at which it was so; zero if it still is */
    /* Optional. Reads a word that lies outside the copy. */
    bool (*read)(void *context, uint64_t address, uint64_t *value);
    void *context;
};

/* What libdw says about one address, in a form that is quick to apply. Release it with free(). */
struct cfi_rule;

/* NULL if `cfi` does not cover the address. A rule may be used as long as `cfi` lives. */
struct cfi_rule *cfi_rule_new(Dwarf_CFI *cfi, uint64_t address, const struct arch_registers *arch);

/* For code whose table is missing or wrong: a return from a signal handler, and a thread's start.
 */
struct cfi_rule *cfi_rule_new_for_root(void);
struct cfi_rule *cfi_rule_new_for_sigreturn(const struct arch_registers *arch);

/*
 * Go's tables leave out the frame pointer, which alone leads from one of its stacks to another.
 * This takes over such a rule, and gives one that restores it; or NULL if it is best to follow just
 * that.
 */
struct cfi_rule *cfi_rule_for_go(struct cfi_rule *rule, const struct arch_registers *arch);
bool cfi_rule_is_go(const struct cfi_rule *rule);

/* For how many bytes before its address at most, and from there on, the rule is the same. */
struct cfi_reach {
    uint16_t before, after;
};

struct cfi_reach cfi_rule_reach(const struct cfi_rule *rule);

/* Whether the code returns from a signal handler, so that its "caller" was interrupted. */
bool cfi_rule_is_signal(const struct cfi_rule *rule);
/* Whether the code has no caller, as at the start of a process or a thread. */
bool cfi_rule_is_outermost(const struct cfi_rule *rule);
/* Whether the return address is still in the register where the call left it. */
bool cfi_rule_keeps_return_register(const struct cfi_rule *rule);
/* Whether the frame pointer leads to the function's caller. */
bool cfi_rule_uses_frame_pointer(const struct cfi_rule *rule, const struct arch_registers *arch);

bool cfi_read_stack(const struct thread_state *thread, uint64_t address, uint64_t *value);

/* These turn the state into the caller's. False if there is none, or the copied stack has ended. */
bool cfi_step(const struct cfi_rule *rule, struct thread_state *thread);
bool cfi_step_by_frame_pointer(struct thread_state *thread);
/* For code that has put `pushed` bytes on the stack, and changed no register. */
bool cfi_step_over_stub(struct thread_state *thread, size_t pushed);
