/* The instructions at which a call of a function ends, or goes on in another function. */
#pragma once

#include "probe/binary.h"

enum exit_kind {
    EXIT_RETURN,
    EXIT_TAIL_CALL,     /* to `target` */
    EXIT_INDIRECT_CALL, /* a tail call through a pointer */
};

struct exit {
    enum exit_kind kind;
    uint64_t address, target;
    /* If it runs, the call is over, and the return address is where it was at the entry. */
    bool is_final;
    bool may_be_switch; /* it goes through a table, which may lead back into the function */
};

struct exits {
    ARRAY(struct exit) list;
    bool is_complete; /* false if the function's bounds or some of its code cannot be read */
    bool makes_calls;
    bool loops_to_start;
};

#define AUTO_EXITS AUTO_ARRAY /* the list is the first member */

/* These need instructions_prepare(). Parts that the compiler moved out of the way are included. */
struct exits exits_find(struct binary *binary, uint64_t entry);

/*
 * The first instruction that runs once for each call. A Go function starts over when its stack has
 * had to grow, so for one it is that after the check.
 */
uint64_t exits_true_entry(struct binary *binary, uint64_t entry);
