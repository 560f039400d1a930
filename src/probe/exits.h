/* The instructions at which a call of a function ends, or goes on in another function. */
#pragma once

#include "probe/body.h"

enum exit_kind {
    EXIT_RETURN,
    EXIT_TAIL_CALL,     /* to `target` */
    EXIT_LINKED_CALL,   /* a tail call through the pointer at `target`: see linkage_follow() */
    EXIT_INDIRECT_CALL, /* a tail call through any other pointer */
};

struct exit {
    enum exit_kind kind;
    uint64_t address, target;
    /* If it runs, the call is over, and the return address is where it was at the entry. */
    bool is_final;
    bool may_be_switch; /* it goes through a table */
};

struct exits {
    ARRAY(struct exit) list;
    bool is_complete; /* false if the function may end in another way too */
    bool makes_calls;
};

#define AUTO_EXITS AUTO_ARRAY /* the list is the first member */

struct exits exits_find(const struct body *body);
