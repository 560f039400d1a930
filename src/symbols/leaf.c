#include "symbols/leaf.h"

#include "stream/user_state.h"
#include "symbols/cfi.h"

struct chain leaf_restore_caller(struct symbolizer *symbolizer, const struct space *space,
                                 const struct event *event, const struct hp_sample *sample,
                                 struct buffer *scratch)
{
    struct chain chain = {sample->chain, sample->chain_length};
    const struct arch_registers *arch = symbolizer_registers(symbolizer);
    uint64_t caller;

    if (!arch || !arch->link ||
        !user_state_register(event, sample, arch->perf_number[arch->link], &caller))
        return chain;
    caller &= arch->code_mask;

    struct chain user = chain_user_part(chain);
    if (!user.length || user.words[0] >= PERF_CONTEXT_MAX ||
        (user.length > 1 && user.words[1] == caller))
        return chain;

    /* Once the function has saved the register, the register may hold anything. */
    struct location leaf = location_in(space, user.words[0], false);
    const struct cfi_rule *rule = symbolizer_rule(symbolizer, &leaf);
    if (!rule || !cfi_rule_keeps_return_register(rule) || !location_in(space, caller, false).dso)
        return chain;

    buffer_truncate(scratch, 0);
    buffer_append(scratch, chain.words, (user.words + 1 - chain.words) * sizeof(uint64_t));
    buffer_append_u64(scratch, caller);
    buffer_append(scratch, user.words + 1, (user.length - 1) * sizeof(uint64_t));
    return chain_in(scratch);
}
