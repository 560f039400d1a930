/* The code of one function, with the parts that the compiler moved out of the way. */
#pragma once

#include "probe/instructions.h"

struct body {
    struct binary *binary;
    uint64_t entry;
    ARRAY(struct address_range) parts; /* the first has the entry */
    instruction_list code;             /* by address */
    bool is_complete;                  /* false if its bounds or some of its code cannot be read */
};

typedef ARRAY(uint64_t) address_list;

/* This needs instructions_prepare(). */
struct body body_read(struct binary *binary, uint64_t entry);
void body_free(struct body *body);
#define AUTO_BODY __attribute__((cleanup(body_free)))

bool body_has(const struct body *body, uint64_t address);

/*
 * Where the tables of its `switch` statements lead, as far as they can be found. A table's end is
 * not marked, so there may be too many. Those outside the body are in parts that have no name.
 */
address_list body_switch_targets(const struct body *body);

/* What the unwind table says at an instruction: the caller's stack is at `base` plus `offset`. */
struct frame {
    enum {
        FRAME_UNKNOWN,
        FRAME_EMPTY, /* as at a function's entry */
        FRAME_IN_USE,
    } state;
    int base; /* may be NO_REGISTER */
    int64_t offset;
};

struct frame frame_at(struct binary *binary, uint64_t address);
