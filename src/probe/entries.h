/*
 * Where an entry probe traps. If a function starts with a loop, its first instruction runs at each
 * turn. Traps at the jumps that lead back to it tell those hits from calls: see stream/turns.h.
 */
#pragma once

#include "probe/body.h"

struct entry_trap {
    uint64_t address;
    unsigned role;        /* of enum site_role */
    int64_t stack_offset; /* what the stack pointer there lacks of that at the entry */
};

typedef ARRAY(struct entry_trap) entry_traps;

/*
 * The instruction that a call starts with. A Go function starts over when its stack has had to
 * grow, so for one it is that after the check.
 */
uint64_t entry_start(const struct body *body);
bool entry_heads_loop(const struct body *body);

/* The first is at the start. With `may_miss_start`, a filter may drop the hits of that one. */
entry_traps entry_traps_find(const struct body *body, bool may_miss_start);
/* Whether it leaves the work to another of the variants. */
bool entry_is_handover(const struct body *body, const struct instruction *instruction,
                       const entry_points *variants);
/* Adds those that tell that from a new call, and appends where they lead. */
void entry_traps_add_handovers(entry_traps *traps, const struct body *body,
                               const entry_points *variants, address_list *reached);
/* Fails if one of them cannot be set. */
int entry_traps_check(const struct body *body, const entry_traps *traps);
