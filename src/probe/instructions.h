/* Machine code, reduced to where control goes and how values move. */
#pragma once

#include "probe/abi.h"
#include "probe/binary.h"

enum flow {
    FLOW_NEXT,
    FLOW_PADDING,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_JUMP,     /* to `target` */
    FLOW_BRANCH,   /* to `target`, or to the next instruction */
    FLOW_SWITCH,   /* through a table of places in the same function */
    FLOW_INDEXED,  /* through a table of addresses */
    FLOW_INDIRECT, /* through a register or a pointer */
    FLOW_TRAP,
};

/* A register plus a number, or the memory at that address. With NO_REGISTER it is unknown. */
struct operand {
    int base;
    int64_t offset;
    bool in_memory;
};

struct move {
    struct operand to, from;
    unsigned size;
};

struct instruction {
    uint64_t address, target;
    uint64_t pointer; /* a fixed address that it computes, or jumps or calls through; else zero */
    uint64_t
        constant; /* a number that it puts into a register, or the fixed address that it loads */
    bool is_page; /* that number is only the upper part of an address */
    enum flow flow;
    bool takes_no_trap;     /* the kernel sets none there, or the code could not get past one */
    bool is_emulated;       /* after a trap, so that the kernel need not step over it */
    bool is_harmless;       /* it cannot fault, and changes no more than `written` and the flags */
    uint64_t read, written; /* a bit for each register whose value it uses, or changes */
    int move_count;
    struct move moves[3]; /* in order. They may not account for all that it writes */
};

typedef ARRAY(struct instruction) instruction_list;

static inline bool instruction_jumps(const struct instruction *instruction)
{
    return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

static inline bool instruction_goes_through_table(const struct instruction *instruction)
{
    return instruction->flow == FLOW_SWITCH || instruction->flow == FLOW_INDEXED;
}

/* Loads the disassembler. Nothing is decoded before this has succeeded. */
int instructions_prepare(void);

/* Appends those from `start` to `end`. False if some of the bytes are no instruction. */
bool instructions_decode(const struct binary *binary, struct address_range range,
                         instruction_list *instructions);

/* NULL if none starts at that address. The list is in order of address. */
const struct instruction *instructions_find(const instruction_list *instructions, uint64_t address);

/* Whether these bytes, if they start an instruction, are a direct call or jump to `target`. */
bool instruction_seems_to_reach(const uint8_t *code, size_t size, uint64_t address,
                                uint64_t target);
/* Likewise where they lead, if they are a jump or a call of the far or the short kind; else zero.
 */
uint64_t instruction_seeming_target(const uint8_t *code, size_t size, uint64_t address,
                                    bool is_far);
/* How many bytes come before the first that may start one of the far kind. */
size_t instructions_skip_to_far_jump(const uint8_t *code, size_t size);
